"""The import path of `RecsysError` in the code file of models that earlier releases registered."""

from recsys.core.errors import RecsysError

__all__ = ["RecsysError"]
