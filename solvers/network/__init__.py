"""The user's own equations, in a box or in every cell."""
