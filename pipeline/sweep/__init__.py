"""Many runs that end in one dataset."""
