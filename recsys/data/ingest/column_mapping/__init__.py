"""Map a file's columns to the native columns."""
