"""Where a fleet comes from: a fleet file, names on the command line, or a scan."""
