"""Point-in-time data: everything known before a cutoff date, as integer indices and arrays."""

from recsys.data.history.customer_history import CustomerHistory
from recsys.data.history.history import History
from recsys.data.history.load import load_history

__all__ = ["CustomerHistory", "History", "load_history"]
