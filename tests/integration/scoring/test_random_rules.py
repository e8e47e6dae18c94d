"""Random rules and named lists, compared with reference implementations."""

from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.core.workspace.paths import Workspace
from recsys.recommenders.methods.buy_again import BuyAgain
from recsys.recommenders.methods.similar_customers import SimilarCustomers
from support.named_list_oracle import LIST_DEFINITIONS, check_named_list
from support.rule_oracle import RULES, check_rules


@settings(max_examples=25)
@given(
    st.sampled_from([BuyAgain(), SimilarCustomers()]),
    RULES,
    st.sampled_from([3, 8, 30]),
    st.sampled_from(["allow", "exclude"]),
)
def test_outputs_match_oracle(recommender, rules, top_k, repeats):
    check_rules(recommender, rules, top_k, repeats)


@settings(max_examples=30)
@given(LIST_DEFINITIONS, st.booleans())
def test_named_list_matches_oracle(trained_ranker, tmp_path_factory, definition, is_ranked):
    workspace = Workspace(tmp_path_factory.mktemp("rotation"))
    check_named_list(trained_ranker if is_ranked else BuyAgain(), definition, workspace)
