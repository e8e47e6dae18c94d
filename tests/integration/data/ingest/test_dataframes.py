"""DataFrames give the History that the same data gives from files."""

import subprocess
import sys
import tempfile
from dataclasses import fields
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys import History
from recsys.core.errors import InputError
from recsys.core.settings.schema import Settings
from recsys.data.ingest.dataframes import ingest_frames
from support.source_samples import (
    CUSTOMERS,
    LOG,
    PRODUCTS,
    STOCK,
    TAG_COLUMNS,
    read_frame,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

AS_OF = date(2024, 4, 1)


def extract_contents(history):
    log = {field.name: np.array(getattr(history.log, field.name)) for field in fields(history.log)}
    tables = [history.catalogue, history.customer_attributes, history.inventory]
    return log | {
        "ids": [list(history.customers), list(history.products), list(history.product_names)],
        "tables": [table.frame.to_csv().lower() for table in tables],
    }


def load_frames(settings=None, **frames):
    changes = settings.model_dump(exclude_unset=True) if settings else {}
    return extract_contents(History.from_frames(**frames, as_of=AS_OF, **changes))


def assert_same_history(shop, frames, events, **tables):
    shop.ingest(events, **tables, as_of=AS_OF)
    original_frames = {table: frame.copy() for table, frame in frames.items()}
    np.testing.assert_equal(
        load_frames(shop.settings, **frames), extract_contents(shop.load_history(AS_OF))
    )
    for table, frame in frames.items():
        pd.testing.assert_frame_equal(frame, original_frames[table])


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def test_history_equals_files(shop):
    frames = {
        "events": read_frame(LOG),
        "products": read_frame(PRODUCTS, parse_dates=["added"])
        .assign(tags=TAG_COLUMNS[0])
        .set_index("sku"),
        "customers": read_frame(CUSTOMERS),
        "stock": read_frame(STOCK),
    }
    shop.configure(time_zone="Europe/Berlin")
    assert_same_history(shop, frames, LOG, products=PRODUCTS, customers=CUSTOMERS, stock=STOCK)


def test_history_shuffled_rows(shop):
    shuffled_events = read_frame(LOG).set_axis([9, 9, 4, 7, 1]).iloc[[4, 2, 0, 3, 1]]
    assert_same_history(shop, {"events": shuffled_events}, LOG)


def test_history_float_ids():
    assert load_frames(events=read_frame(LOG))["ids"][0] == ["13047", "17850"]


def test_history_arrow_table():
    table = pa.Table.from_pandas(read_frame(LOG))
    np.testing.assert_equal(load_frames(events=table), load_frames(events=read_frame(LOG)))


def test_history_single_visitor(shop):
    log = "time,session_id,sku,event\n2024-03-01 10:00,s,A,view\n2024-03-01 10:01,s,B,cart\n"
    assert_same_history(shop, {"events": read_frame(log)}, log)


def test_history_ignores_configured_sources(tmp_path):
    sql = {"url": f"sqlite:///{tmp_path}/shop.db", "query": "SELECT * FROM absent"}
    settings = Settings(input={"sql": sql, "products": "absent.csv"})
    assert len(load_frames(settings, events=read_frame(LOG))["time"]) == 5


@pytest.mark.parametrize("value", ["events.csv", [{"sku": 1}], pd.Series([1])])
def test_history_rejects_other_types(value):
    with pytest.raises(TypeError, match="products"):
        load_frames(events=read_frame(LOG), products=value)


@pytest.mark.parametrize(
    ("table", "frame", "code"),
    [
        ("events", read_frame(LOG).drop(columns="StockCode"), "missing_columns"),
        ("events", read_frame(LOG).assign(InvoiceDate="01/02/2024"), "ambiguous_format"),
        ("events", read_frame(LOG).assign(InvoiceDate="soon"), "too_many_bad_rows"),
        ("events", read_frame(LOG).iloc[:, [0, 1, 1, 3]], "duplicate_column"),
        ("events", read_frame(LOG).assign(CustomerID=1e18), "rounded_ids"),
        ("events", read_frame(LOG)[:0], "no_events"),
        ("events", pd.DataFrame(), "no_events"),
        ("products", read_frame(PRODUCTS)[:0], "no_rows"),
        ("stock", read_frame(STOCK).drop(columns="qty"), "missing_columns"),
    ],
)
def test_error_names_frame(temporary_directory, table, frame, code):
    with pytest.raises(InputError) as caught:
        load_frames(**{"events": read_frame(LOG), table: frame})
    assert (caught.value.code, caught.value.path) == (code, f"the {table} frame")
    assert str(caught.value).startswith(f"the {table} frame: ")
    assert str(temporary_directory) not in str(caught.value)
    assert not list(temporary_directory.iterdir())


def test_error_names_row_position():
    with pytest.raises(InputError) as caught:
        load_frames(events=read_frame(LOG).assign(InvoiceDate="soon"))
    assert (caught.value.values["bad_row_count"], caught.value.values["row_count"]) == (5, 5)
    assert ".iloc[0]" in str(caught.value)


def test_error_shows_detail():
    with pytest.raises(InputError) as caught:
        load_frames(events=read_frame(LOG).drop(columns="StockCode"))
    assert caught.value.__notes__ == [caught.value.detail]
    assert "'InvoiceNo', 'Quantity'" in caught.value.detail


def test_error_names_settings_as_keywords():
    events = read_frame(LOG).rename(columns={"StockCode": "thing"})
    with pytest.raises(InputError, match=r'is input=\{"columns"') as caught:
        load_frames(events=events)
    assert "recsys.toml" not in str(caught.value)
    history = History.from_frames(events, input={"columns": {"product_id": "thing"}})
    assert len(history.products) == len(History.from_frames(read_frame(LOG)).products)


def test_warning_lists_quarantined_rows():
    events = pd.concat([read_frame(LOG)] * 4, ignore_index=True).assign(event="purchase")
    events.loc[[2, 11], "InvoiceDate"] = "soon"
    events.loc[5, "event"] = "ping"
    with pytest.warns(UserWarning) as caught:
        loaded = load_frames(events=events, customers=read_frame(CUSTOMERS + ",50,true\n"))
    [warning] = caught
    assert warning.filename == __file__ and len(loaded["time"]) == 17
    assert str(warning.message).splitlines() == [
        "the events frame: quarantined 3 of 20 rows.",
        "  unreadable timestamp: 2, first at .iloc[[2, 11]]",
        "  unknown event kind (map it under [input.event_names]): 1, first at .iloc[[5]]",
        "the customers frame: quarantined 1 of 4 rows.",
        "  no customer_id: 1, first at .iloc[[3]]",
        "The unknown kinds of event are 'ping'.",
    ]


def test_warning_names_row_position():
    products = read_frame(PRODUCTS).assign(price=[1, "ask", 2])
    with pytest.warns(UserWarning, match=r"^the products frame: price cannot .* at .iloc\[1\]"):
        load_frames(events=read_frame(LOG), products=products)


def test_temporary_workspace_leaks_nothing(temporary_directory):
    workspace_context = ingest_frames({"events": read_frame(LOG)}, Settings(), None)
    with pytest.raises(KeyboardInterrupt), workspace_context as workspace:
        assert workspace.root.stat().st_mode & 0o077 == 0
        assert not workspace.data_docs_directory.exists()
        raise KeyboardInterrupt
    assert not list(temporary_directory.iterdir())


def test_ingest_has_no_side_effects(tmp_path):
    script = """if True:
        import sys, pandas
        from recsys.data.ingest.dataframes import ingest_frames
        from recsys.core.settings.schema import Settings
        with ingest_frames({"events": pandas.read_csv(sys.stdin)}, Settings(), None):
            assert not {"prefect", "mlflow"} & set(sys.modules)
    """
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, input=LOG, text=True, capture_output=True, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())
