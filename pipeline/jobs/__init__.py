"""Running many tasks, for sweeps and studies: one executor, and one journal."""
