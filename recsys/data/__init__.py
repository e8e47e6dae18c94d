"""Turn a shop's exports into a History: ingest, validation and the store."""
