"""What every solver is and does, and the checks that it does so."""
