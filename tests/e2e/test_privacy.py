"""A failed run leaks no value of the shop's data."""

from support.histories import HEADER
from support.workspaces import write_settings

INVALID_FILES = {
    "headless.csv": "2024-01-01,Zelda Secret,rye\n",
    "swapped.csv": "timestamp,customer_id,product_id\nZelda Secret,2024-01-01,rye\n",
    "ambiguous.csv": "timestamp,customer_id,product_id\n07/11/1984,Zelda Secret,rye\n",
    "truncated.json": '[{"customer_id": "Zelda Secret"},\n{"Zelda Secret',
}


def test_errors_leak_no_source_values(cli, shop, listener):
    write_settings(shop, f'notify.webhook = "{listener.url}/alert"\n')
    for name, content in INVALID_FILES.items():
        cli("run", shop.write_file(content, name), cwd=shop.directory, code=1)
    valid_file = shop.write_file(HEADER + "2024-01-01,Zelda Secret,rye,view,,,\n")
    injected_error = ("recsys.flows.shared_tasks.summarize_data", "Zelda Secret")
    assert (
        "KeyError" in cli("run", valid_file, cwd=shop.directory, code=1, fail=injected_error).stderr
    )

    assert len(listener.requests) == 5
    outputs = {
        "webhook": [request.body for request in listener.requests],
        "run log": [path.read_bytes() for path in shop.workspace.run_log_directory.iterdir()],
        "Prefect": [path.read_bytes() for path in cli.prefect_directory.glob("prefect.db*")],
        "report": [shop.workspace.report_file.read_bytes()],
    }
    for name, contents in outputs.items():
        content = b"".join(contents)
        assert name == "report" or b"headless.csv" in content, name
        assert b"Zelda" not in content and b"07/11/1984" not in content, name
