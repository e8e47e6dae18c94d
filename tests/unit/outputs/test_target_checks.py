"""Outputs that are rejected before a run starts."""

import sys

import pytest

from recsys.core.errors import DatabaseError, RecsysError
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.data.store.manifest import FORMAT_VERSION, Manifest
from recsys.outputs.target_checks import check_output_targets


def check_outputs(directory, **outputs):
    manifest = Manifest(format=FORMAT_VERSION, salt="")
    check_output_targets([], Workspace(directory), Settings(outputs=outputs), manifest)


@pytest.mark.parametrize(
    ("scheme", "code", "expected_value"),
    [
        ("oracle", "unsupported_backend", "oracle"),
        ("mssql", "missing_driver", "pyodbc"),
        ("mysql+mysqldb", "missing_driver", "mysqlclient"),
        ("postgres", "missing_driver", "shop-recsys with the `postgres` extra"),
        ("mariadb", "missing_driver", "shop-recsys with the `mysql` extra"),
        ("postgresql+asyncpg", "async_driver", "asyncpg"),
        ("mariadb+typo", "unknown_dialect", "mariadb+typo"),
        ("my sql", "invalid_url", None),
    ],
)
def test_unusable_database_url_raises(tmp_path, monkeypatch, scheme, code, expected_value):
    for module in ("psycopg", "psycopg2", "pymysql", "MySQLdb", "pyodbc"):
        monkeypatch.setitem(sys.modules, module, None)  # as if it were not installed
    with pytest.raises(DatabaseError) as raised:
        check_outputs(tmp_path, database=f"{scheme}://shop:secret@/shop")
    error = raised.value
    assert (error.code, error.setting) == (code, "outputs.database")
    assert expected_value is None or expected_value in error.values.values()
    assert "secret" not in f"{error} {error.values}"


@pytest.mark.parametrize(
    ("outputs", "code", "file_name"),
    [
        ({"files": ["l.csv"], "email": "l.discover.csv"}, "duplicate_output", "l.discover.csv"),
        ({"files": ["store/a.csv"]}, "output_owned_by_workspace", "store/a.csv"),
    ],
)
def test_conflicting_output_path_raises(tmp_path, outputs, code, file_name):
    with pytest.raises(RecsysError) as raised:
        check_outputs(tmp_path, **outputs)
    assert (raised.value.code, raised.value.path) == (code, tmp_path / file_name)
