"""Prefect flows: thin tasks that call the library. The only code that imports Prefect."""
