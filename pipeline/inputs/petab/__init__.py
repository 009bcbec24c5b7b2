"""A PEtab problem, read from its tables and written out as a scenario with a study."""
