"""A regular package, since Devito installs one of the same name."""
