"""Bytes to values and back. Nothing here opens a container or applies the rule."""
