"""A simulated online bakery, for the demo and for tests."""

EXPORT_DIRECTORY_NAME = "simulated-exports"  # holds the bakery's files in the demo's workspace
