"""Convert the run log and the output manifest that earlier releases wrote."""

from pathlib import PurePath
from typing import Any

from recsys.core.migrations.field_renames import rename_fields

_RUN_FIELDS = {
    "checks": "ingest_summary",
    "drift": "drift_score",
    "facts": "data_summary",
    "live": "live_ndcg",
    "one_off_files": "ad_hoc_files",
    "published": "publication",
    "results": "online_results",
    "seconds": "duration_seconds",
    "started": "started_at",
    "trained": "training",
}
# By the current name of the run's field that holds the record.
_NESTED_RECORD_FIELDS = {
    "champion": {"number": "model_version", "why": "selection_reason"},
    "training": {
        "customers": "customer_count",
        "days": "horizon_days",
        "recall": "candidate_recall",
        "start": "evaluation_start",
        "verdict": "promotion_summary",
        "version": "model_version",
    },
    "publication": {
        "best_seller_customers": "best_seller_customer_count",
        "customers": "customer_count",
        "files": "output_keys",
        "on_offer": "available_product_count",
        "products": "listed_product_count",
        "reasons": "reason_shares",
        "version": "model_version",
        "workspace": "workspace_path",
    },
    "rollback": {
        "held_until": "promotion_paused_until",
        "restored": "restored_version",
        "withdrawn": "rolled_back_version",
    },
    "online_results": {"attributed": "attribution"},
}
_ATTRIBUTION_FIELDS = {"unrated": "unconverted_currencies"}
_UPLIFT_FIELDS = {"is_split_sound": "is_sample_ratio_valid", "sizes": "arm_sizes"}
_EFFECT_FIELDS = {
    "control": "control_mean",
    "detectable": "min_detectable_effect",
    "measure": "metric",
    "verdict": "conclusion",
}


def migrate_run_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return `record` in the current format. A current record comes back unchanged."""
    migrated = rename_fields(record, _RUN_FIELDS)
    for name, new_names in _NESTED_RECORD_FIELDS.items():
        if migrated.get(name):
            migrated[name] = rename_fields(migrated[name], new_names)
    if training := migrated.get("training"):
        training.pop("importance", None)  # of features that no longer exist
    if publication := migrated.get("publication"):
        shares = publication["reason_shares"]  # null if no list had a product
        publication["reason_shares"] = {
            code: share for code, share in shares.items() if share is not None
        }
    if results := migrated.get("online_results"):
        _migrate_online_results(results)
    return migrated


def _migrate_online_results(results: dict[str, Any]) -> None:
    """Rename the fields of the records inside `results`, in place."""
    if results.get("attribution"):
        results["attribution"] = rename_fields(results["attribution"], _ATTRIBUTION_FIELDS)
    if results.get("uplift"):
        uplift = rename_fields(results["uplift"], _UPLIFT_FIELDS)
        uplift["effects"] = [rename_fields(effect, _EFFECT_FIELDS) for effect in uplift["effects"]]
        results["uplift"] = uplift


def migrate_output_manifest(entries: dict[str, str | None]) -> dict[str, str | None]:
    """Give each secondary file, which format 1 recorded with None, the key of its main file.

    The secondary files of `lists.csv` are named like `lists.fallback.csv`.
    """
    migrated = dict(entries)
    for key, value in entries.items():
        path = PurePath(key)
        main_key = str(path.with_stem(PurePath(path.stem).stem))
        if value is None and main_key != key and main_key in entries:
            migrated[key] = main_key
    return migrated
