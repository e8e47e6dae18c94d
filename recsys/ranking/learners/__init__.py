"""The learners that turn a candidate's features into log-odds."""

from recsys.core.environment import PASSIVE_OPENMP, use_environment_defaults

with use_environment_defaults(PASSIVE_OPENMP):  # XGBoost's OpenMP reads it once, as it is loaded
    import xgboost  # noqa: F401
