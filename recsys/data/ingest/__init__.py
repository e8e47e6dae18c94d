"""Read, validate and commit a shop's sources, and open the store."""
