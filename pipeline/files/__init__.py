"""Writing files whole or not at all, with their locks, their room and their errors."""
