"""Factorization machine estimators and their solvers."""
