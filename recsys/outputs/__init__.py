"""Publish lists to files and databases, and serve them."""
