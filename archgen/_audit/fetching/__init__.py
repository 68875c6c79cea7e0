"""Fetch wheels and images through the user's own tools, and so with their indexes and credentials.

Wheels take two steps, each of use by itself: `resolve.resolve` says which file an installer would take for
each package, and `download.download` gets those files.
"""
