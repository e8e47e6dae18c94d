"""The run log and the experiment log load strictly, and those of each release load."""

import json

import pytest

from recsys.core.errors import StoredFieldsError
from recsys.core.settings.schema import Settings
from recsys.core.workspace.experiment_log import ExperimentLog
from recsys.core.workspace.experiment_results import AttributionResult, ListFunnelCounts
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RollbackRecord, RunLog, RunRecord
from support.release_archives import extract_archive


@pytest.mark.parametrize("store_format", [1, 2])
def test_released_run_records_load(tmp_path, store_format):
    extract_archive(f"workspace-format-{store_format}", tmp_path)
    workspace = Workspace(tmp_path / "workspace")
    run_log = RunLog(workspace)
    assert len(run_log.runs) == len(list(workspace.run_log_directory.iterdir())) > 0
    assert run_log.last_publishing_run.publication.model_version == store_format
    assert run_log.champion.model_version == store_format


def test_released_experiment_loads(tmp_path):
    workspace = Workspace(extract_archive("workspace-format-2", tmp_path) / "workspace")
    [period] = ExperimentLog(workspace, Settings()).periods
    assert str(period.start) == "2026-04-27"
    assert list(period.experiment.arms) == ["control", "champion"]


@pytest.mark.parametrize(
    ("record_class", "stored_names"),
    [
        (
            RollbackRecord,
            {"day", "rolled_back_version", "restored_version", "promotion_paused_until"},
        ),
        (
            AttributionResult,
            {"start", "end", "window_days", "currency", "unconverted_currencies", "lists"},
        ),
        (ListFunnelCounts, {"shown", "clicked", "bought", "revenue", "ranks"}),
    ],
)
def test_unarchived_records_keep_field_names(record_class, stored_names):
    assert set(record_class.model_fields) == stored_names


def test_unknown_field_is_rejected(tmp_path):
    workspace = Workspace(tmp_path)
    RunRecord(command="nightly").save(workspace)
    [path] = workspace.run_log_directory.iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"renamed": 1}))
    with pytest.raises(StoredFieldsError) as caught:
        RunLog(workspace)
    assert (caught.value.path, caught.value.values["unknown"]) == (path, ["renamed"])
