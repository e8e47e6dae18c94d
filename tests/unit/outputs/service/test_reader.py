"""The service's queries. Its routes are tested end to end."""

from recsys.outputs.database import publish_to_workspace
from recsys.outputs.service.reader import PublicationReader
from support.histories import build_purchase_log
from support.scoring import score_events


def test_related_products_follow_store_stock(tmp_path):
    result = score_events(
        build_purchase_log(ann=["s", "l", "x", "7"]),
        products="id,handle,parent_id\ns,,tee\nl,,tee\nx,,cap\ny,,cap\n7,blue-mug,\n",
        stock="sku,store,stock\ns,N,1\nl,S,1\nx,S,1\ny,S,1\n7,N,1\n",
        customers="id,store\nann,N\n",
        repeats="allow",
    )
    publish_to_workspace(result, tmp_path / "lists.db")
    with PublicationReader(tmp_path / "lists.db").open_snapshot() as snapshot:
        for customer, expected in (("", {"tee", "cap"}), ("ann", {"tee"})):
            items = snapshot.read_related_products(
                "similar_products", "blue-mug", snapshot.resolve_customer(customer)
            )
            assert {item["product_id"] for item in items} == expected
