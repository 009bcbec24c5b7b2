"""NetCDF files, opened safely and read as CF says."""
