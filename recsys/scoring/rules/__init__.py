"""Business rules, applied to every list."""
