"""Matrix factorization that ranks bought or liked products above unseen and disliked ones."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from recsys import models
from recsys.data.history import History
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.fold_in import FoldInEncoder, FoldInScorer
from recsys.recommenders.sampling import build_preference_matrix
from recsys.recommenders.scorers import ProductVectors


class TripletMF(Recommender):
    """Matrix factorization that ranks bought or liked products above unseen and disliked ones.

    Parameters
    ----------
    factors : int, default 64
        The number of latent factors.
    epochs : int, default 30
        The number of passes over the training data.
    learning_rate : float, default 0.7
        AdaGrad's initial step size.
    l2 : float, default 0.01
        The L2 penalty.
    seed : int, default 0
        The random seed. In a workspace, the setting `seed` is the default.

    Examples
    --------
    >>> model = recsys.TripletMF(factors=8, epochs=2).fit(history)
    """

    group = "other_customers"
    needs = "the purchases by known customers"
    space = {"factors": [16, 32, 64], "learning_rate": (0.1, 3.0), "l2": (1e-4, 0.1)}

    factors: PositiveInt = 64
    epochs: PositiveInt = 30
    learning_rate: PositiveFloat = 0.7
    l2: NonNegativeFloat = 0.01
    seed: int = 0

    def is_applicable(self, history: History) -> bool:
        return len(history.purchases) > 0

    def fit_scorer(self, history: History) -> Scorer:
        options = self.model_dump(include={"learning_rate", "l2"})
        model = models.TripletMF(
            n_factors=self.factors, n_iter=self.epochs, random_state=self.seed, **options
        )
        model.fit(build_preference_matrix(history))
        product_vectors = ProductVectors.from_history(
            history, model.components_.T, model.intercept_
        )
        return FoldInScorer(
            FoldInEncoder.fit(history, model.embedding_, model.components_.T), product_vectors
        )
