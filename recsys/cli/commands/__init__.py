"""The commands of `recsys`, grouped by topic."""
