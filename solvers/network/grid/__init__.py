"""A network on a grid: reactions in every cell, and transport between cells."""
