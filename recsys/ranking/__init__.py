"""The two-stage model: candidate generation by several methods, then a learned ranker."""
