"""Lists as tables, with the shop's ids."""
