"""The ranker's features, computed only from a History."""
