"""The matter that a vessel starts with, and what is put in or taken out."""
