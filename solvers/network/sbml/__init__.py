"""The meaning of an SBML model, which the pipeline has read as plain data."""
