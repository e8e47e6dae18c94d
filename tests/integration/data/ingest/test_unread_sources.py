from recsys.data.ingest.unread_sources import describe_unread_changes
from support.histories import build_purchase_log


def test_changed_unread_file_gives_warning(shop):
    path = shop.write_file("id,newsletter\nann,yes\n")
    shop.ingest(build_purchase_log(ann=["rye"]), customers=path)
    manifest = shop.store.manifest
    sources = {"events": [], "products": [], "customers": [], "stock": []}
    assert list(describe_unread_changes(manifest, sources)) == []

    path.write_text("id,newsletter\nann,no\n")
    [warning] = describe_unread_changes(manifest, sources)
    assert "input.customers" in warning
    assert list(describe_unread_changes(manifest, sources | {"customers": [str(path)]})) == []
