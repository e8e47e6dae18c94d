"""The Python API, whose names `recsys` re-exports."""
