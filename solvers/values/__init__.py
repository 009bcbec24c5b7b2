"""What a config is made of: errors, the grid, fields, series and shapes."""
