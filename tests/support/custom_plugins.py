"""Plug-ins as a shop would write them."""

from dataclasses import dataclass

import recsys


@dataclass(frozen=True)
class RegularsScorer(recsys.Scorer):
    half_life: float
    allowed: object

    def score(self, customers):
        return recsys.MatrixScores(customers.strength(self.half_life) * self.allowed)


class Regulars(recsys.Recommender):
    reason = "Your usual"
    own_products_only = True

    half_life: float = 40
    skip: list[str] = []

    def fit_scorer(self, history):
        return RegularsScorer(self.half_life, ~history.products.isin(self.skip))


@recsys.feature(per="product")
def name_length(history):
    return history.product_table.name.str.len()


@recsys.feature(per="customer")
def variety(customers):
    return customers.to_frame().groupby("customer_id").product_id.nunique()


@recsys.feature(per="pair", direction=1)
def interest_today(customers, rows, products):
    return customers.strength(1)[rows, products]
