"""The keys of `recsys.toml`."""
