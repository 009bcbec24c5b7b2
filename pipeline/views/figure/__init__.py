"""`wardian plot`: a figure or an animation."""
