"""Invalid lists are not published."""

import pytest

from recsys.core.errors import RecsysError
from recsys.core.workspace.paths import Workspace
from recsys.outputs.list_checks import check_publishable, is_shard_valid
from recsys.recommenders.methods.best_sellers import BestSellers
from recsys.scoring.batch_scorer import BatchScorer, score_all_customers
from support.histories import build_history, build_purchase_log


@pytest.fixture(scope="module")
def small_history():
    return build_history(build_purchase_log(ann=["rye"], bob=["pie"], cy=["jam"]), repeats="allow")


@pytest.mark.parametrize(
    ("change", "description"),
    [
        ({"product_id": "rye"}, "repeats a product"),
        ({"score": float("nan")}, "not a number"),
        ({"rank": 11}, "out of range"),
    ],
)
def test_invalid_shard_stops_publication(small_history, tmp_path, change, description):
    workspace = Workspace(tmp_path)
    scorer = BatchScorer.fit(BestSellers(), 1, small_history, {}, None)
    shards = [scorer.score(index, small_history.of([index])) for index in range(3)]
    invalid_table = shards[2].read_table("recommendations").assign(**change)
    shards[2].write_table("recommendations", invalid_table)
    is_valid = [is_shard_valid(shard, scorer.list_definitions, workspace) for shard in shards]
    assert is_valid == [True, True, False]
    result = scorer.assemble(small_history, shards)
    with pytest.raises(RecsysError) as raised:
        check_publishable(result, small_history, workspace, validated_shards={1})
    assert raised.value.code == "invalid_lists"
    assert description in raised.value.values["failure"]
    assert check_publishable(result, small_history, workspace, validated_shards={1, 2}) == []


def test_empty_fallback_stops_publication(tmp_path):
    history = build_history(build_purchase_log(ann=["rye"]), "id,stock\nrye,0\n")
    with pytest.raises(RecsysError) as raised:
        check_publishable(
            score_all_customers(BestSellers(), 1, history), history, Workspace(tmp_path)
        )
    assert raised.value.code == "no_eligible_products"
