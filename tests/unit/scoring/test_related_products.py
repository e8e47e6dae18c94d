"""The lists of products that are bought together."""

from recsys.recommenders.methods.similar_products import SimilarProducts
from support.histories import build_purchase_log
from support.scoring import group_products, score_events


def test_bought_together_omits_uninformative_products():
    baskets = {f"c{n}": ["1001", f"A{n % 150}", f"B{n % 150}"] for n in range(600)}
    log = build_purchase_log(**baskets, alone=["Z9"], late=["A1"])
    result = score_events(log, SimilarProducts())
    table = result.read_table("bought_together")
    related_ids = group_products(table, "with_product_id")
    assert related_ids["A7"] == ["B7"]
    assert "Z9" not in related_ids
    assert "1001" not in set(table.product_id)
    assert set(table.reason) == {"often bought with this product"}
    reasons = result.main_list_table.query("customer_id == 'late'").reason.tolist()
    assert "often bought with something you chose" in reasons


def test_bought_together_pools_variants():
    variants = "".join(f"tee-{n},tee\n" for n in range(6))
    baskets = {f"c{n}": [f"tee-{n}", "cap"] for n in range(6)}
    baskets |= {f"d{n}": ["jam", "rye"] for n in range(12)}
    result = score_events(
        build_purchase_log(**baskets), products=f"id,parent_id\n{variants}cap,\njam,\nrye,\n"
    )
    related_ids = group_products(result.read_table("bought_together"), "with_product_id")
    assert (related_ids["cap"], related_ids["tee-0"], related_ids["tee-5"]) == (
        ["tee"],
        ["cap"],
        ["cap"],
    )
