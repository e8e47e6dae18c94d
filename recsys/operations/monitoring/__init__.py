"""Monitor the published lists and their input data over time."""
