"""A run overwrites no source, widens no permissions, and writes no spreadsheet formula."""

import pandas as pd

from support.histories import HEADER

LOG = HEADER + "2024-01-01,=1+1,rye,purchase,1,3,1\n2024-01-02,+4477,-Nx3,purchase,1,3,2\n"


def get_mode(path):
    return path.stat().st_mode & 0o777


def test_run_twice_in_source_directory(cli, shop):
    log = shop.write_file(LOG, "log.csv")
    directory = log.parent
    lists = directory / "lists.csv"
    shop.write_file("id,price\nrye,3\n-Nx3,3\n", "products.csv")
    cli("run", ".", "--products", "products.csv", "--output", lists, cwd=directory)
    lists.chmod(0o640)
    assert "2 already stored" in cli("run", ".", "--output", lists, cwd=directory).stderr
    assert (get_mode(lists), get_mode(shop.workspace.root)) == (0o640, 0o700)
    rows = pd.read_csv(lists, dtype=str)[["customer_id", "product_id"]].to_numpy().tolist()
    assert rows == [["+4477", "rye"], ["'=1+1", "-Nx3"]]
    assert '"\'=1+1"' in cli("events", cwd=directory).stdout

    result = cli("score", "--output", "log.csv", cwd=directory, code=1)
    assert "Name another output" in result.stderr
    assert log.read_text() == LOG
