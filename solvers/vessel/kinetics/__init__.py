"""Reactions and their rates."""
