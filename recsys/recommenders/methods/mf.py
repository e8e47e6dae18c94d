"""Matrix factorization of ratings."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from recsys.data.history import History
from recsys.models import MatrixFactorization
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.fold_in import FoldInScorer
from recsys.recommenders.sparse_fields import FieldMatrix


class MF(Recommender):
    """Matrix factorization of ratings. It needs ratings.

    Parameters
    ----------
    factors : int, default 32
        The number of latent factors.
    solver : {"als", "sgd"}, default "als"
        Alternating least squares, or stochastic gradient descent.
    biased : bool, default True
        Whether each customer and product has a bias.
    epochs : int, default 20
        The number of passes over the training data.
    l2 : float, default 12
        The L2 penalty.
    seed : int, default 0
        The random seed. In a workspace, the setting `seed` is the default.

    Examples
    --------
    >>> model = recsys.MF(factors=8).fit(history)
    """

    group = "other_customers"
    needs = "the ratings"
    space = {
        "factors": [8, 16, 32, 64],
        "l2": (1.0, 50.0),
        "solver": ["als", "sgd"],
        "biased": [True, False],
    }

    factors: PositiveInt = 32
    solver: Literal["als", "sgd"] = "als"
    biased: bool = True
    epochs: PositiveInt = 20
    l2: PositiveFloat = 12
    seed: int = 0

    def is_applicable(self, history: History) -> bool:
        return bool(history.ratings.nnz)

    def fit_scorer(self, history: History) -> Scorer:
        fields = FieldMatrix(history, include_attributes=False)
        ratings = history.ratings.tocoo()
        options = self.model_dump(include={"solver", "biased", "l2"})
        model = MatrixFactorization(
            n_factors=self.factors, n_iter=self.epochs, random_state=self.seed, **options
        )
        model.fit(fields.build_pair_rows(ratings.row, ratings.col), ratings.data)
        return FoldInScorer.from_estimator(history, fields, model)
