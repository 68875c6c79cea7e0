"""Fetch wheels and images through the user's own tools, and so with their indexes and credentials."""
