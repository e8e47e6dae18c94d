"""The model registry: the shop's model versions and the champion alias."""

import logging
from datetime import date, timedelta
from urllib.parse import quote

import mlflow
from mlflow.entities.model_registry import ModelVersion

from recsys.core.errors import CorruptFileError, RecsysError
from recsys.core.logs import warn_once
from recsys.core.migrations.model_version_tags import has_recipe_tag
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RollbackRecord
from recsys.data.history import History
from recsys.operations.registry import packaging, version_policy
from recsys.operations.registry.connection import (
    get_ui_url,
    resolve_store_uris,
    translate_mlflow_errors,
)
from recsys.operations.registry.ownership import claim_model_name
from recsys.operations.registry.promotion_gate import PromotionDecision
from recsys.operations.registry.versions import (
    LoggedModelInfo,
    ModelVersionInfo,
    build_version_tags,
)
from recsys.ranking.features.attributes import has_contact_feature
from recsys.ranking.trained_ranker import TrainedRanker
from recsys.recommenders.base import Recommender

logger = logging.getLogger(__name__)

CHAMPION_ALIAS = "champion"
_PROMOTION_PENDING_TAG = "promotion_pending"
_CREATOR_TAG = "made_by"  # distinguishes this product's runs from users' runs


class ModelRegistry:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self.settings = settings
        self._recommender_cache: dict[int, Recommender] = {}
        uri, artifacts_uri = resolve_store_uris(workspace, settings.tracking)
        mlflow.set_tracking_uri(uri)
        mlflow.set_registry_uri(uri)
        with translate_mlflow_errors():
            self.client = mlflow.MlflowClient(uri, uri)
            self.model_name = claim_model_name(self.client, workspace, settings.tracking)
            self.experiment_id = self._open_experiment(artifacts_uri)

    def _open_experiment(self, artifacts_uri: str | None) -> str:
        experiment = self.client.get_experiment_by_name(self.model_name)
        if not experiment:
            tags = {"mlflow.experimentKind": "custom_model_development"}  # selects the UI layout
            return self.client.create_experiment(self.model_name, artifacts_uri, tags)
        if experiment.lifecycle_stage == "deleted":  # its name stays reserved
            self.client.restore_experiment(experiment.experiment_id)
            warn_once(
                logger,
                f"The MLflow experiment {self.model_name} had been deleted, and was restored.",
            )
        return str(experiment.experiment_id)

    def recover_interrupted_runs(self) -> None:
        """Finish the promotions and runs of a killed process. Requires the workspace lock."""
        self._finish_promotions()
        run_filter = f"attributes.status = 'RUNNING' AND tags.{_CREATOR_TAG} = '{self.model_name}'"
        for run in self.client.search_runs([self.experiment_id], run_filter):
            self.client.set_terminated(run.info.run_id, "KILLED")

    def start_run(self, name: str, description: str | None = None) -> mlflow.ActiveRun:
        """Start a run, nested in the active one if there is one."""
        return mlflow.start_run(
            experiment_id=self.experiment_id,
            run_name=name,
            nested=True,
            tags={_CREATOR_TAG: self.model_name},
            description=description,
        )

    def list_versions(self) -> list[ModelVersionInfo]:
        records = self.client.search_model_versions(f"name = '{self.model_name}'")
        versions = (_parse_version(record) for record in records if has_recipe_tag(record.tags))
        return sorted(versions, key=lambda version: (version.as_of, version.number))

    def get_champion(self) -> ModelVersionInfo | None:
        number = self.client.get_registered_model(self.model_name).aliases.get(CHAMPION_ALIAS)
        if not number:
            return None
        version = self.client.get_model_version(self.model_name, number)
        if not has_recipe_tag(version.tags):
            raise RecsysError(
                f"In MLflow, the alias {CHAMPION_ALIAS} is on version {number}, which shop-recsys "
                "did not train. Move the alias to another version, or delete it.",
                code="foreign_champion",
                version=int(number),
            )
        return _parse_version(version)

    def find_effective_version(self, as_of: date) -> ModelVersionInfo | None:
        """Return the champion or, if it postdates `as_of`, the last version accepted by then."""
        champion = self.get_champion()
        if not champion or champion.as_of <= as_of:
            return champion
        accepted = (version for version in reversed(self.list_versions()) if version.is_accepted)
        return next((version for version in accepted if version.as_of <= as_of), None)

    def get_scoring_version(self, as_of: date) -> ModelVersionInfo:
        if not (version := self.find_effective_version(as_of)):
            raise RecsysError(
                f"There is no champion for {as_of}. Use `recsys train` or `recsys run`.",
                code="no_champion",
                as_of=as_of,
            )
        return version

    def find_latest_version(self, as_of: date) -> ModelVersionInfo | None:
        """Return the newest version trained as of `as_of` or earlier, accepted or not."""
        newest_first = reversed(self.list_versions())
        return next((version for version in newest_first if version.as_of <= as_of), None)

    def find_hold_end(self, history: History) -> date | None:
        """Return the day until which a rollback blocks promotions, unless settings have changed."""
        return version_policy.find_hold_end(
            self.get_champion(), self.list_versions(), history, self.settings
        )

    def get_training_reason(self, history: History, drift: float = 0) -> str | None:
        """Return the reason for training on `history`, or None if no training is due."""
        current = self.find_effective_version(history.as_of)
        latest = self.find_latest_version(history.as_of)
        if not current or not latest:
            return "there is no champion"
        if incompatibility := self.get_incompatibility_reason(current, history):
            return f"the champion {incompatibility}"
        reason = version_policy.get_training_reason(current, latest, history, self.settings, drift)
        return reason if reason and not self.find_hold_end(history) else None

    def find_reusable_version(self, history: History) -> ModelVersionInfo | None:
        """Return the version in force, if it is usable and suits the settings of `history`."""
        version = self.find_effective_version(history.as_of)
        if not version or self.get_incompatibility_reason(version, history):
            return None
        return version if version.has_same_objective(history, self.settings) else None

    def get_incompatibility_reason(self, version: ModelVersionInfo, history: History) -> str | None:
        """Return the reason that `version` must be replaced regardless of its metrics, or None."""
        if version.uses_withdrawn_source(history):
            return "learned from a source that has been withdrawn"
        if mismatch := version.get_feature_mismatch_reason(self.settings):
            return mismatch
        if version.is_missing_repeats(history, self.settings):
            return "was trained without repeats"
        try:
            recommender = self.load_recommender(version)
        except CorruptFileError as error:
            warn_once(logger, str(error))
            return "is damaged"
        if isinstance(recommender, TrainedRanker) and has_contact_feature(recommender.specs):
            return "learned from a column of customers' contact details"
        return None

    def load_recommender(self, version: ModelVersionInfo) -> Recommender:
        if mismatch := version.get_feature_mismatch_reason(self.settings):
            raise RecsysError(
                f"Version {version.number} {mismatch}. `recsys train` makes a new one.",
                code="outdated_version",
                version=version.number,
            )
        if version.number not in self._recommender_cache:
            self._recommender_cache[version.number] = packaging.load_recommender(
                self._get_artifact_uri(version)
            )
        return self._recommender_cache[version.number]

    def load_arm_recommenders(self, history: History) -> dict[int, Recommender]:
        """Load the active experiment's model versions, except those after `history.as_of`."""
        experiment = self.settings.get_active_experiment(history.as_of)
        recommenders = {}
        for name, arm in experiment.arms.items() if experiment else ():
            if not arm.version:
                continue
            version = next(
                (
                    candidate
                    for candidate in self.list_versions()
                    if candidate.number == arm.version
                ),
                None,
            )
            if version:
                incompatibility = self.get_incompatibility_reason(version, history)
            else:
                incompatibility = "is not in the registry"
            if incompatibility:
                raise RecsysError(
                    f"experiment.arms.{name}: version {arm.version} {incompatibility}. "
                    "Name another, or end the experiment.",
                    code="unusable_arm_version",
                    setting=f"experiment.arms.{name}",
                    version=arm.version,
                )
            if version and version.as_of <= history.as_of:
                recommenders[version.number] = self.load_recommender(version)
        return recommenders

    def register_version(
        self, logged_model: LoggedModelInfo, history: History, decision: PromotionDecision
    ) -> ModelVersionInfo:
        """Register `logged_model`, and move the champion alias if `decision` promotes it.

        A version that predates the champion serves only past days, and does not move the alias.
        """
        tags = build_version_tags(logged_model, history, self.settings, decision)
        champion = self.get_champion()
        today = date.today()
        if decision.should_promote and not version_policy.is_superseded(champion, history, today):
            tags[_PROMOTION_PENDING_TAG] = "true"
            if champion:
                tags["replaced"] = str(champion.number)
        record = self.client.create_model_version(
            self.model_name,
            logged_model.model_uri,
            logged_model.run_id,
            tags,
            description=f"{decision.reason} {logged_model.selection_reason}",
            model_id=logged_model.model_uri.rpartition("/")[2],
        )
        self._finish_promotions()
        return _parse_version(self.client.get_model_version(self.model_name, record.version))

    def find_rollback_versions(
        self, published_numbers: list[int]
    ) -> tuple[ModelVersionInfo, ModelVersionInfo]:
        """Return the champion and its predecessor. See `version_policy.find_rollback_versions`."""
        champion, target = version_policy.find_rollback_versions(
            self.get_champion(), self.list_versions(), published_numbers
        )
        self.load_recommender(target)  # a corrupt version must not become the champion
        return champion, target

    def roll_back(
        self, champion: ModelVersionInfo, target: ModelVersionInfo, day: date
    ) -> RollbackRecord:
        """Make `target` the champion in place of `champion`, starting with the lists of `day`."""
        hold_end_date = day + timedelta(1 + self.settings.training.every_days)
        for name, value in (("held_until", hold_end_date), ("verdict", "rolled back")):
            self.client.set_model_version_tag(self.model_name, str(champion.number), name, value)
        self.client.set_registered_model_alias(self.model_name, CHAMPION_ALIAS, str(target.number))
        self._prepend_description(champion, f"Rolled back on {day}, to version {target.number}.")
        self._prepend_description(
            target,
            f"Restored as champion on {day}, when version {champion.number} was rolled back.",
        )
        return RollbackRecord(
            day=day,
            rolled_back_version=champion.number,
            restored_version=target.number,
            promotion_paused_until=hold_end_date,
        )

    def _prepend_description(self, version: ModelVersionInfo, text: str) -> None:
        number = str(version.number)
        description = self.client.get_model_version(self.model_name, number).description
        self.client.update_model_version(self.model_name, number, f"{text} Before: {description}")

    def delete_expired_versions(self, cutoff: date) -> None:
        """Delete the versions from before `cutoff` that nothing needs, with their files."""
        champion = self.get_champion()
        versions = self.list_versions()
        for version in version_policy.find_expired_versions(
            champion, versions, self.settings, cutoff
        ):
            location = self._get_artifact_uri(version)
            self.client.delete_model_version(self.model_name, str(version.number))
            self.client.delete_logged_model(version.model_uri.rpartition("/")[2])
            packaging.delete_model_files(location)

    def get_runs_url(self) -> str:
        return self._build_ui_url(f"experiments/{self.experiment_id}/runs")

    def get_run_url(self, run_id: str) -> str:
        return self._build_ui_url(f"experiments/{self.experiment_id}/runs/{run_id}")

    def get_version_url(self, number: int) -> str:
        return self._build_ui_url(f"models/{quote(self.model_name)}/versions/{number}")

    def _build_ui_url(self, page: str) -> str:
        """Return the URL of `page`. Without `workflowType`, MLflow opens its GenAI pages."""
        return f"{get_ui_url(self.settings.tracking)}/#/{page}?workflowType=machine_learning"

    def _get_artifact_uri(self, version: ModelVersionInfo) -> str:
        return str(self.client.get_model_version_download_uri(self.model_name, str(version.number)))

    def _finish_promotions(self) -> None:
        """Move the champion alias to any version that is tagged as pending promotion.

        The tag is created atomically with the version, so a kill before this step loses nothing.
        """
        query = f"name = '{self.model_name}' AND tags.{_PROMOTION_PENDING_TAG} = 'true'"
        for record in self.client.search_model_versions(query):
            self.client.set_registered_model_alias(self.model_name, CHAMPION_ALIAS, record.version)
            self.client.delete_model_version_tag(
                self.model_name, record.version, _PROMOTION_PENDING_TAG
            )


def _parse_version(record: ModelVersion) -> ModelVersionInfo:
    return ModelVersionInfo.from_tags(int(record.version), str(record.source), record.tags)
