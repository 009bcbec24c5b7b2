"""From YAML to an audited dataset. Nothing in this package is public."""
