"""From YAML and overrides to a validated scenario."""
