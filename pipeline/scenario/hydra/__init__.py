"""What Hydra does for us: sweep syntax, its own settings and launchers."""
