"""A solver for Wardian that soaks up water."""
