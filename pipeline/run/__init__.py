"""Building a scenario, running and auditing it, and running it again."""
