import duckdb
import pyarrow as pa

from recsys.data.history.loader.queries import build_relation, count_rows_by_key, has_rows


def test_relations_are_composable():
    with duckdb.connect() as connection:
        rows = build_relation(connection, t"FROM {pa.table({'id': ['b', None, 'a', 'b']})}")
        doubled = build_relation(connection, t"FROM {rows} UNION ALL FROM {rows}")
        counts, null_count = count_rows_by_key(doubled, "id")
        assert list(counts.items()) == [("a", 2), ("b", 4)]
        assert null_count == 2
        assert has_rows(rows, "id IS NULL")
        assert not has_rows(rows, "id = 'c'")
