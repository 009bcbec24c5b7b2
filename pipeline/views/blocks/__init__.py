"""How each solver is summarised and drawn.

A view is a module with any of `tables(block)`, `panels(block)` and `outcomes(block)`; see `plain`.
"""
