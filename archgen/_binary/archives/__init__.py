"""Read the files in folders, archives, packages and container images, and write zips and RECORD files."""
