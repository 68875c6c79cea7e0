"""`repair`: the same software, with cubins for the GPUs that would have to compile it."""
