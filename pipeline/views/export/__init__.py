"""`wardian export`: a variable as a file for another program."""
