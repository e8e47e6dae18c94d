"""Malformed records in a vendor's export format."""

from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.data.ingest.vendors.registry import VENDOR_MAPPINGS
from recsys.data.store.schema import LINE_NUMBER, ROW_ERROR
from support.native_rows import read_raw_rows
from support.source_samples import to_json_lines

KEYS = st.sampled_from(
    [
        "type",
        "event",
        "properties",
        "products",
        "items",
        "event_name",
        "event_params",
        "line_items",
        "product_id",
    ]
)
JSON_VALUES = st.recursive(
    st.sampled_from([None, 0, "", "purchase", "view_item", "Order Completed"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@settings(max_examples=4)
@given(records=st.lists(st.dictionaries(KEYS, JSON_VALUES), min_size=20, max_size=20))
def test_apply_keeps_malformed_records(records):
    # The vendor mappings share each example, since generating one is slower than reading it.
    event_mappings = [mapping for mapping in VENDOR_MAPPINGS if mapping.table == "events"]
    for mapping in event_mappings:
        signature = {
            name.split("|")[0].strip(): "x" for name in mapping.signature_headers.split(",")
        }
        rows = read_raw_rows(to_json_lines(*(signature | record for record in records)), "a.jsonl")
        assert set(rows[LINE_NUMBER].to_pylist()) == set(range(1, 21)), mapping.signature_headers


def test_apply_accepts_short_woocommerce_rows():
    content = """\
        ID,Type,SKU,Published,Position,Attribute 1 name
        1,simple,complete,1,0,Size
        2,simple,short,1,0
        3,simple,long,1,0,,surplus
        4,simple,truncated,1
        """
    rows = read_raw_rows(content, table="products")
    assert rows["product_id"].to_pylist() == ["1", "2", None, None]
    assert rows[ROW_ERROR].is_valid().to_pylist() == [False, False, True, True]
