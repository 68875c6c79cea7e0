"""What a real run, a trace or a log shows: `prove` and `doctor`."""
