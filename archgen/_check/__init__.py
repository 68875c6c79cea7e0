"""Judging: each file on each GPU, then excuses, accepted findings and remedies, in that order."""
