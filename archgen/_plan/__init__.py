"""Choosing targets for a fleet, finding the tools that build them, and spelling them for a build system."""
