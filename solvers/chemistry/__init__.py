"""Chemical equations and formulas, as text."""
