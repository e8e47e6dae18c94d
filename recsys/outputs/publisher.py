"""Publish a run's lists to the workspace, and export them to files."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from recsys.core import columns as c
from recsys.core.text import format_count
from recsys.core.workspace.arm_pins import save_arm_pins
from recsys.core.workspace.output_manifest import OutputManifest
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import PublicationRecord
from recsys.data.history import History
from recsys.outputs import database, email_export, files, platform_export
from recsys.scoring.context import compute_eligibility_digest
from recsys.scoring.tables.recommendation_set import RecommendationSet

logger = logging.getLogger(__name__)


def publish_lists(
    recommendations: RecommendationSet, history: History, workspace: Workspace, outputs: list[Path]
) -> PublicationRecord | None:
    """Replace the workspace's lists. Return None if it already holds those of a later day."""
    save_arm_pins(workspace, history.arm_pins)
    if not database.publish_to_workspace(recommendations, workspace.lists_file):
        return None
    files.write_rotation_history(recommendations, workspace, history.effective_date)
    files.write_explanations(recommendations, workspace)
    settings = history.settings
    product_ids = set()
    customer_counts: Counter[str] = Counter()  # by arm
    reason_counts: Counter[str] = Counter()
    for rows in recommendations.iter_chunks(c.MAIN_LIST):
        customer_counts.update(rows.loc[rows[c.RANK] == 1, c.ARM].value_counts().to_dict())
        product_ids.update(rows[c.PRODUCT_ID].unique().tolist())
        reason_counts.update(rows[c.REASON_CODE].value_counts().to_dict())
    return PublicationRecord(
        model_version=recommendations.model_version,
        options=settings.model_dump(include={"top_k", "repeats"}),
        output_keys=list(map(OutputManifest(workspace).get_key, outputs)),
        workspace_path=str(workspace.root),
        has_database=bool(settings.outputs.database),
        effective_date=history.effective_date,
        eligibility_digest=compute_eligibility_digest(history),
        customer_count=customer_counts.total(),
        best_seller_customer_count=sum(
            customer_counts[arm] for arm in _list_best_seller_arms(history)
        ),
        listed_product_count=len(product_ids),
        available_product_count=int(history.on_offer.sum()),
        reason_shares={
            code: count / reason_counts.total()
            for code, count in reason_counts.most_common()
            if product_ids
        },
    )


def _list_best_seller_arms(history: History) -> list[str]:
    experiment = history.settings.get_active_experiment(history.as_of)
    arms = experiment.arms if experiment else {}
    return [name for name, arm in arms.items() if arm.method == "best_sellers"]


def export_files(
    recommendations: RecommendationSet,
    history: History,
    workspace: Workspace,
    outputs: list[Path],
    is_live: bool,
) -> None:
    """Write the lists to `outputs` and, if `is_live`, to the files that the settings name."""
    manifest = OutputManifest(workspace)
    settings = history.settings
    configured_paths = [workspace.resolve_path(file) for file in settings.outputs.files if is_live]
    for file in dict.fromkeys(outputs + configured_paths):
        output_paths = files.write_list_files(recommendations, file, manifest)
        logger.info("Wrote %s, and %s beside it", file, format_count(len(output_paths) - 1, "file"))
    if not is_live:
        return
    for name, chunks, max_bytes in _iter_importer_exports(recommendations, history):
        file = workspace.resolve_path(name)
        output_paths = files.write_split_csv(chunks, file, max_bytes, recommendations, manifest)
        logger.info("Wrote %s", ", ".join(map(str, output_paths)))


def _iter_importer_exports(
    recommendations: RecommendationSet, history: History
) -> Iterator[tuple[str, files.TableChunks, float]]:
    """Yield each export's file name, its chunks, and its importer's size limit in bytes."""
    outputs = history.settings.outputs
    if outputs.email:
        max_bytes = email_export.MAX_FILE_BYTES if outputs.email_tool else math.inf
        yield outputs.email, email_export.iter_email_chunks(recommendations, history), max_bytes
    if outputs.shopify:
        yield (
            outputs.shopify,
            [platform_export.build_shopify_table(recommendations, history)],
            platform_export.SHOPIFY_MAX_FILE_BYTES,
        )
    if outputs.woocommerce:
        yield (
            outputs.woocommerce,
            [platform_export.build_woocommerce_table(recommendations, history)],
            math.inf,
        )
