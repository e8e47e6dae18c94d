"""Parameters that the estimators' tests share."""

SMALL_MODEL = {"n_factors": 4, "n_iter": 40}
