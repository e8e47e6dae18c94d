"""Merge source versions into one set of events."""
