"""How each solver is summarised and drawn.

A view is a module with `tables(block)`, `panels(block)` and `outcomes(block)`, like `plain`.
"""
