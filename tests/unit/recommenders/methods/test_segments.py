"""The method that scores by customer segment."""

from recsys.recommenders.registry import parse_method_spec


def test_report_assigns_every_customer(history):
    members = parse_method_spec("segments:count=5", history.settings).report(history)["members"]
    assert members.customer_id.tolist() == history.customers.tolist()
    assert set(members.segment) == set(range(5))
