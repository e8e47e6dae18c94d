"""Mappings for vendors' exports that need more than renamed columns."""
