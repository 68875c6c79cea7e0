"""Apply an Edit, and have the rule confirm the result. `prune` and `repair` only choose the Edit."""
