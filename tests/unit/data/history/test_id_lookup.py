import pandas as pd

from recsys.data.history import id_lookup


def test_find_indices_spans_chunks(monkeypatch):
    monkeypatch.setattr(id_lookup, "_HASH_CHUNK_ID_COUNT", 2)
    known_ids = pd.Index(list("abcde"))
    requested_ids = pd.Series(["e", None, "a", "x", "c"])
    assert id_lookup.find_indices(requested_ids, known_ids).tolist() == [4, -1, 0, -1, 2]
