"""Text files: CSV tables and YAML."""
