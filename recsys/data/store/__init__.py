"""Store the raw rows of each source version, and the events that are merged from them."""
