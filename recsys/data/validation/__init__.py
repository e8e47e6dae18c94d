"""Validate input rows and output lists. Only this package imports Great Expectations (GX)."""
