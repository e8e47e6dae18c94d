"""Recommendation methods, one per module of `methods`, behind the interface in `base`."""
