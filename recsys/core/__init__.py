"""Errors, column names, settings, the workspace's layout and I/O, for every other layer."""
