"""Files out of folders, archives, packages and images, and back into them."""
