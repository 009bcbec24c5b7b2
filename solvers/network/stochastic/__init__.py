"""A box of whole counts, in which reactions happen one at a time and at random."""
