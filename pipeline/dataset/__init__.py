"""What a result holds, and how it is written and read back."""
