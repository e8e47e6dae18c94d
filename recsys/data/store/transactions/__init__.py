"""Transactions that change a store and keep its merged events up to date."""
