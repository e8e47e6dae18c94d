"""Load a History from the store or from data frames."""
