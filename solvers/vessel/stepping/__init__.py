"""The tick: explicit, or implicit on the shared stepper."""
