from dataclasses import replace

import pytest

from recsys.core.errors import InputError, RecsysError
from recsys.core.io.temporary_store import TemporaryStore
from recsys.core.settings.schema import Settings
from recsys.data.history.loader.dataframes import HistoryEncoder
from recsys.data.history.loader.load import read_history_data
from support.histories import HEADER, build_history, build_purchase_log, build_source
from support.scoring import get_purchased_pairs


class RecordingSnapshot:
    """Records the columns that each read of `snapshot` requests."""

    def __init__(self, snapshot):
        self.snapshot = snapshot
        self.requested_columns = []

    def iter_batches(self, columns=None):
        self.requested_columns.append(columns)
        return self.snapshot.iter_batches(columns)


def test_customer_keys_are_read_once():
    source, as_of = build_source(
        Settings(), build_purchase_log(a="x"), customers="id,age\na,30\nb,40\n"
    )
    snapshot = RecordingSnapshot(source.snapshots["customers"][as_of])
    source = replace(source, snapshots=source.snapshots | {"customers": {as_of: snapshot}})
    data = read_history_data(source, Settings(), as_of, scratch=TemporaryStore())
    assert len(list(filter(None, snapshot.requested_columns))) == 1
    assert [shard.customer_table.age.tolist() for shard in data.stored_shards] == [[30, 40]]


def test_shards_are_deleted_with_their_history():
    source, as_of = build_source(Settings(), build_purchase_log(a="x"))
    data = read_history_data(source, Settings(), as_of, scratch=TemporaryStore())
    directory = data.stored_shards.scratch.directory
    assert any(directory.iterdir())
    assert directory.stat().st_mode & 0o777 == 0o700
    del data
    assert not directory.exists()


def test_log_of_fees_is_rejected():
    with pytest.raises(RecsysError) as caught:
        build_history(build_purchase_log(a=["POSTAGE"]))
    assert caught.value.code == "no_products"


def test_encoder_uses_shop_catalogue(history):
    encoder = HistoryEncoder.from_history(history)
    settings = history.settings
    source, _ = build_source(settings, build_purchase_log(new=["P004", "unknown"]))
    encoded_history = encoder.encode_source(source, settings, history.as_of)
    assert encoded_history.products.equals(history.products)
    assert get_purchased_pairs(encoded_history) == {("new", "P004")}


def test_encoder_rejects_guest_only_log(history):
    encoder = HistoryEncoder.from_history(history)
    settings = history.settings
    source, _ = build_source(settings, HEADER + "2024-01-01,,P004,purchase,,,\n")
    with pytest.raises(InputError) as caught:
        encoder.encode_source(source, settings, history.as_of)
    assert caught.value.code == "no_customers"
