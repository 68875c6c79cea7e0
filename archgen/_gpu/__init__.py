"""Watch a command and probe the driver. These modules gather evidence and never apply the rule."""
