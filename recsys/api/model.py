"""The import path of `load` in the code file of models that earlier releases registered."""

from recsys.scoring.model import load

__all__ = ["load"]
