"""One reader per file format. Each yields tables of raw values with their line numbers."""
