"""Warnings about settings that have no effect."""

import pytest

import recsys
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.scoring.context import ScoringContext
from support.histories import build_history, build_purchase_log


def collect_warnings(**settings):
    products = "id,category\nrye,bread\npie,cake\n"
    history = build_history(build_purchase_log(ann=["rye", "pie"]), products, **settings)
    return ScoringContext.fit(BestSellers(), history).list_warnings(history)


def test_warnings_name_ineffective_product_ids():
    unknown, empty = collect_warnings(
        rules={"blocked_products": ["rye"], "promoted": ["P999"]},
        outputs={"audiences": ["pie", "rye"]},
    )
    assert "'P999', which matches no" in unknown
    assert "audience of 'rye' is empty" in empty


def test_warnings_name_ineffective_pins():
    pins = [{"product": "pie", "rank": 3}, {"product": "rye"}]
    definition = {"k": 2, "where": {"category": "cake"}, "rules": {"pins": pins}}
    out_of_range, filtered = collect_warnings(lists={"cakes": definition})
    assert "'pie'" in out_of_range
    assert "past the end" in out_of_range
    assert "'rye'" in filtered
    assert "filter" in filtered


def test_fit_warns_of_unmatched_filter():
    history = build_history(build_purchase_log(ann=["pie"]), "id,category\npie,cake\n")
    with pytest.warns(UserWarning) as records:
        recsys.BestSellers().fit(history, lists={"cakes": {"where": {"category": "caek"}}})
    assert "'caek', which matches no" in str(records[0].message)
    assert "cakes is empty" in str(records[1].message)
