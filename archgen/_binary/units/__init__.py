"""A member of the walk, read into an immutable Binary and its units."""
