"""Where the log records of a run go: the terminal, Prefect and the run log."""

from recsys.core.workspace.run_log import RunLog
from support.histories import HEADER


def test_log_records_reach_each_destination(cli, shop):
    rows = [
        f"2024-01-{day:02},c{index},rye,purchase,,,\n" for day in (1, 2) for index in range(100)
    ]
    log = shop.write_file(HEADER + "".join(rows), "ann@shop.invalid.csv")
    cli("ingest", log, cwd=shop.directory)
    cli("withdraw", log, cwd=shop.directory)
    other_log = shop.write_file(HEADER + "".join(rows[:100]) + "2024-01-02,bob,rye,zelda,,,\n")
    stderr = cli("ingest", log, other_log, cwd=shop.directory).stderr

    run_record = RunLog(shop.workspace).runs[0]
    run_filter = {"logs": {"flow_run_id": {"any_": [run_record.run_id]}}}
    messages = [log["message"] for log in cli.prefect.post("/logs/filter", json=run_filter).json()]
    assert run_record.ingest_summary and run_record.warnings
    [counts_line] = [line for line in stderr.splitlines() if line.startswith("Events: ")]
    for line in [counts_line, *(f"Warning: {warning}" for warning in run_record.warnings)]:
        assert messages.count(line) == stderr.splitlines().count(line) == 1
    assert "zelda" in stderr
    recorded = "".join([*messages, *run_record.warnings])
    assert "zelda" not in recorded and "ann@" not in recorded
