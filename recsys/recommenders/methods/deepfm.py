"""DeepFM: a factorization machine and a network that share field embeddings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy import sparse

from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.memory import FORWARD_BATCH_ROWS
from recsys.data.history import CustomerHistory, History
from recsys.data.history.pairs import Pairs
from recsys.kernels.threads import split_rows
from recsys.models import DeepFMClassifier
from recsys.models.deepfm_network import DeepFMHead
from recsys.recommenders.base import Recommender, Scorer
from recsys.recommenders.methods.fm import FM, FMScorer
from recsys.recommenders.product_terms import build_tfidf_matrix
from recsys.recommenders.recent_products import build_recency_matrix, sample_previous_products
from recsys.recommenders.sampling import has_both_labels, sample_weighted_indices
from recsys.recommenders.scores import RerankedScores, Scores

_SAMPLING_HALF_LIFE_DAYS = 150  # of an event's sampling weight
_NEGATIVES_PER_POSITIVE = 3


class DeepFM(Recommender):
    """A factorization machine and a network that share field embeddings.

    The fields are the customer's recent products, their terms (name tokens and attributes), the
    customer's attributes, the candidate product and its terms.

    Parameters
    ----------
    factors : int, default 16
        The number of latent factors.
    epochs : int, default 5
        The number of passes over the training data.
    max_pairs : int, default 100000
        The maximum number of positive examples.
    l2 : float, default 0.02
        The L2 penalty.
    reach : int, default 200
        The number of top `FM` candidates that it re-ranks to propose products.
    seed : int, default 0
        The random seed. In a workspace, the setting `seed` is the default.

    Examples
    --------
    >>> model = recsys.DeepFM(epochs=1).fit(history)
    """

    name = "deepfm"
    group = "other_customers"
    needs = "the purchases"
    space = {"factors": [8, 16, 32], "epochs": (2, 12), "l2": (1e-3, 0.2)}

    factors: PositiveInt = 16
    epochs: PositiveInt = 5
    max_pairs: PositiveInt = 100_000
    l2: NonNegativeFloat = 0.02
    reach: PositiveInt = 200
    seed: int = 0

    def is_applicable(self, history: History) -> bool:
        return has_both_labels(history)

    def fit_scorer(self, history: History) -> Scorer:
        options = {"seed": self.seed} | history.settings.methods.get(FM.name, {})
        fm_scorer = FM(**options).fit_cached(history)
        terms = build_tfidf_matrix(history)
        fields, labels = self._sample_examples(history, fm_scorer.half_life_events)
        widths = [field.shape[1] for field in fields]
        model = DeepFMClassifier(
            n_factors=self.factors,
            n_iter=self.epochs,
            l2=self.l2,
            validation_fraction=0,
            fields=np.repeat(range(len(fields)), widths),
            random_state=self.seed,
        ).fit(sparse.hstack(fields, "csr"), labels)
        embeddings = np.column_stack([model.embeddings_, model.weights_])
        history_ids, history_terms, attributes, product_ids, product_terms = np.split(
            embeddings, np.cumsum(widths)[:-1]
        )
        return DeepFMScorer(
            fm_scorer,
            self.reach,
            DeepFMHead(model.layer_sizes_, model.network_),
            np.flatnonzero(widths),
            np.stack([history_ids, terms @ history_terms]),
            attributes,
            np.stack([product_ids, terms @ product_terms], axis=1),
        )

    def _sample_examples(
        self, history: History, half_life_events: float
    ) -> tuple[list[Any], BoolArray]:
        """Return each field's sparse rows, and the labels. Negatives are sampled by popularity."""
        events = history.events.interactions
        rng = np.random.default_rng(self.seed)
        sampling_weights = events.compute_interest()
        sampling_weights = sampling_weights * events.compute_decay(_SAMPLING_HALF_LIFE_DAYS)
        event_indices = sample_weighted_indices(
            sampling_weights, min(self.max_pairs, len(events)), rng
        )
        previous_products, weights = sample_previous_products(
            events, event_indices, half_life_events, rng
        )
        row_offsets = np.arange(len(event_indices) + 1) * previous_products.shape[1]
        histories = sparse.csr_array(
            (weights.ravel(), previous_products.ravel(), row_offsets),
            (len(event_indices), history.shape[1]),
        )
        histories.eliminate_zeros()
        terms = build_tfidf_matrix(history)
        positive_indices = np.tile(np.arange(len(event_indices)), 1 + _NEGATIVES_PER_POSITIVE)
        negatives = rng.choice(
            events.product[event_indices], _NEGATIVES_PER_POSITIVE * len(event_indices)
        )
        products = np.append(events.product[event_indices], negatives)
        fields = [
            histories[positive_indices],
            (histories @ terms)[positive_indices],
            history.customer_attributes.matrix[events.customer[event_indices][positive_indices]],
            sparse.eye_array(history.shape[1], format="csr", dtype=np.float32)[products],
            terms[products],
        ]
        return fields, np.arange(len(positive_indices)) < len(event_indices)


@dataclass(frozen=True)
class DeepFMScorer(Scorer):
    fm_scorer: FMScorer
    candidate_count: int
    head: DeepFMHead
    used_field_indices: IntArray  # the fields that have at least one feature
    history_embeddings: FloatArray  # shape (2, product_count, embedding_size): id and terms
    attribute_embeddings: FloatArray
    product_embeddings: FloatArray  # shape (product_count, 2, embedding_size): id and terms

    def score(self, customers: CustomerHistory) -> Scores:
        recency_matrix = build_recency_matrix(
            customers.events.interactions, self.fm_scorer.half_life_events
        )
        attribute_field = (
            customers.customer_attributes.matrix[customers.attribute_rows]
            @ self.attribute_embeddings
        )
        customer_fields = np.stack(
            [*(recency_matrix @ table for table in self.history_embeddings), attribute_field],
            axis=1,
        )
        # Negatives were sampled by popularity, so add the FM's log-popularity bias.
        biases = self.fm_scorer.product_vectors.vectors[:, -1]

        def compute_log_odds(pair_indices: IntArray, pairs: Pairs) -> FloatArray:
            fields = np.hstack(
                [
                    customer_fields[pairs.row_indices[pair_indices]],
                    self.product_embeddings[pairs.products[pair_indices]],
                ]
            )
            return np.asarray(
                self.head.compute_scores(fields[:, self.used_field_indices])
                + biases[pairs.products[pair_indices]]
            )

        def compute_odds(pairs: Pairs) -> FloatArray:
            batch_log_odds = [
                compute_log_odds(pair_indices, pairs)
                for pair_indices in split_rows(np.arange(len(pairs)), FORWARD_BATCH_ROWS)
            ]
            return np.asarray(np.exp(np.concatenate(batch_log_odds).clip(-40, 40)))

        return RerankedScores(self.fm_scorer.score(customers), self.candidate_count, compute_odds)
