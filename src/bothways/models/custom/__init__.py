"""A user's own model: its parameters, its function, and the densities that are made of the two."""
