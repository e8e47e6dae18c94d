"""Every setting, read from options, then `RECSYS_*` variables, then `recsys.toml`."""

import logging
import re
import tomllib
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from recsys.core.columns import TableName
from recsys.core.errors import SettingsError
from recsys.core.io.object_storage import is_bucket_url
from recsys.core.logs import warn_once
from recsys.core.settings.base import Section
from recsys.core.settings.experiment import AttributionSettings, Experiment, Holdout
from recsys.core.settings.lists import BUILT_IN_LISTS, ListSettingsByName, build_list_settings
from recsys.core.settings.merge import MergeSettings
from recsys.core.settings.outputs import OutputSettings
from recsys.core.settings.rules import Rules
from recsys.core.settings.validation_errors import to_settings_error

logger = logging.getLogger(__name__)

SafetyCheck = Literal["changes", "lost-status", "lost-consent"]
RepeatPolicy = Literal["auto", "allow", "exclude"]
HorizonDays = Annotated[int, Field(ge=1, le=365)]
TopK = Annotated[int, Field(ge=1, le=500)]
NegativeSampling = Literal["candidates", "uniform", "hard"]
_SECRET_KEYS: Any = {"input": {"sql"}, "tracking": True, "notify": True, "outputs": {"database"}}


def _validate_rating_scale(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("give the lowest rating, and then a higher one")
    return bounds


RatingScale = Annotated[tuple[float, float], AfterValidator(_validate_rating_scale)]


class SqlSettings(Section):
    url: SecretStr
    query: str
    cursor: str | None = None  # a column that grows with new rows; by default the timestamp
    lookback_days: int = Field(3, ge=0)


class InputSettings(Section):
    """Where the shop's files are, and how to read them."""

    events: list[str] = []
    products: str | None = None
    customers: str | None = None
    stock: str | None = None
    sql: SqlSettings | None = None
    urls: dict[str, re.Pattern[str]] = {}
    columns: dict[str, str] = {}
    stock_columns: dict[str, str] = {}
    product_columns: dict[str, str] = {}
    customer_columns: dict[str, str] = {}
    skip_columns: list[str] = []  # of the products, customers and stock tables
    keep_columns: list[str] = []  # unused event log columns to store anyway
    everyone_consents: bool = False  # to marketing, where no file says otherwise
    event_names: dict[str, str] = {}
    guest_ids: list[str] | None = None  # placeholder customer ids in the logs, such as NA
    rating_scale: RatingScale | None = None  # the lowest and the highest rating
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    max_bad_share: float = Field(0.05, ge=0, le=1)
    # Each overrides one safety check. They are ignored in recsys.toml, as they are for one run.
    accept_changes: bool = False
    accept_lost_status: bool = False
    accept_lost_consent: bool = False
    merge: list[MergeSettings] = []
    keep_removed: bool = False  # keep rows that a newer snapshot or an edited order omits
    stale_days: int = Field(2, ge=0)  # days without events before a run keeps the old lists

    def resolve_sources(
        self, root: Path, events: list[str] | None, *tables: str | None
    ) -> dict[TableName, list[str]]:
        """Return each table's sources: the arguments, or else these settings relative to `root`.

        `tables` are the products, customers and stock sources, in that order.
        """

        def resolve_source(source: str) -> str:
            return source if is_bucket_url(source) else str(root / Path(source).expanduser())

        configured_tables = (self.products, self.customers, self.stock)
        configured = [self.events, *([source] if source else [] for source in configured_tables)]
        explicit = [events or [], *([source] if source else [] for source in tables)]
        table_sources = zip(get_args(TableName), explicit, configured, strict=True)
        return {
            table: sources or list(map(resolve_source, defaults))
            for table, sources, defaults in table_sources
        }


class CatalogueSettings(Section):
    partial: bool = False  # products missing from the products file may still be recommended
    fees: list[str] = []  # with `not_fees`, overrides the automatic detection of fees
    not_fees: list[str] = []
    text_model: str | None = None  # a sentence embedding model: its Hugging Face id, or a directory


class Currency(Section):
    main: str | None = None
    # The value of one unit of each currency, in the main currency.
    rates: dict[str, Annotated[float, Field(gt=0, lt=1e6)]] = {}


class TrainingSettings(Section):
    every_days: int = Field(7, ge=1)
    max_drift: float = Field(0.15, gt=0)
    windows: int = Field(12, ge=1)
    max_events: int | None = Field(None, ge=1000)  # by default scales with the catalogue size
    max_customers: int = Field(6_000, ge=100)
    negatives: NegativeSampling = "candidates"
    negative_share: float = Field(0.2, gt=0, le=1)
    max_trees: int = Field(160, ge=1)
    depth: int = Field(6, ge=1, le=16)
    learning_rate: float = Field(0.1, gt=0, le=1)
    min_leaf_weight: float = Field(10, ge=0)
    feature_share: float = Field(0.2, gt=0, le=1)
    ignore: list[str] = []
    constant_attributes: list[str] = []  # columns whose values do not change over time
    sources: dict[str, NonNegativeInt | Literal[False]] = {}
    features: list[str] = []  # plug-ins, as `module:name`
    learner: Literal["blend", "xgboost"] = "blend"


class TrackingSettings(Section):
    uri: SecretStr | None = None  # may hold a database password
    name: str = Field("shop-recsys", pattern=r"^[\w .-]+$")
    ui: str | None = None  # the URL of MLflow's UI, for links


class NotificationSettings(Section):
    webhook: SecretStr | None = None  # these URLs contain a token
    heartbeat: SecretStr | None = None


class Settings(Section):
    time_zone: ZoneInfo = ZoneInfo("UTC")
    horizon_days: HorizonDays = 7
    top_k: TopK = 10
    repeats: RepeatPolicy = "auto"
    seed: int = Field(0, ge=0, lt=2**31)
    threads: int | None = Field(None, ge=1)
    input: InputSettings = InputSettings()
    catalogue: CatalogueSettings = CatalogueSettings()
    currency: Currency = Currency()
    training: TrainingSettings = TrainingSettings()
    methods: dict[str, dict[str, Any]] = {}
    tracking: TrackingSettings = TrackingSettings()
    rules: Rules = Rules()
    lists: ListSettingsByName = {}
    extra_lists: bool = False
    reasons: dict[str, str] = {}
    outputs: OutputSettings = OutputSettings()
    holdout: Holdout | None = None
    experiment: Experiment | None = None
    attribution: AttributionSettings = AttributionSettings()
    schedule: dict[Literal["nightly", "weekly-training"], str] = {}  # cron, or "" for none
    notify: NotificationSettings = NotificationSettings()
    retention_days: int = Field(90, ge=14)
    dask_scheduler: str | None = None
    dask_wait_minutes: float = Field(10, gt=0)  # timeout while no worker is available
    demo: bool = False  # each night, simulate the bakery's logs up to that day

    @model_validator(mode="after")
    def _validate_email_list(self) -> Self:
        name = self.outputs.email_list
        settings = self.lists.get(name)
        if not settings and name in BUILT_IN_LISTS:
            settings = build_list_settings(name)
        if not (settings and settings.enabled and settings.is_personal and not settings.per):
            raise ValueError("outputs.email_list must name a personal list that has no `per`")
        return self

    @model_validator(mode="after")
    def _validate_single_experiment(self) -> Self:
        if self.holdout and self.experiment:
            raise ValueError(
                'replace [holdout] by an arm of [experiment] with method = "best_sellers"'
            )
        return self

    @property
    def configured_experiment(self) -> Experiment | None:
        return self.holdout.to_experiment() if self.holdout else self.experiment

    def get_active_experiment(self, day: date) -> Experiment | None:
        experiment = self.configured_experiment
        return experiment if experiment and experiment.is_active_on(day) else None

    @property
    def training_repeat_policy(self) -> RepeatPolicy:
        """The repeat policy for training: "allow" if any category, list or arm allows repeats."""
        policies: list[str | None] = [*self.rules.repeats.values()]
        for settings in self.lists.values():
            if settings.is_model_ranked:
                policies += [settings.repeats, *settings.rules.repeats.values()]
        if self.experiment:
            for arm in self.experiment.arms.values():
                policies += arm.rules.repeats.values()
        return "allow" if {"allow", "due"} & set(policies) else self.repeats

    def copy_with_changes(self, changes: dict[str, Any]) -> Self:
        """Return a validated copy with `changes` merged in recursively."""
        try:
            return type(self)(**_merge_recursively(self.model_dump(exclude_unset=True), changes))
        except ValidationError as error:
            raise to_settings_error(error) from None

    def copy_without_secrets(self) -> Self:
        """Return a copy without the keys that hold secrets, for a saved model or a Dask worker."""
        return type(self)(**self.model_dump(exclude=_SECRET_KEYS, exclude_unset=True))

    def get_local_date(self) -> date:
        return datetime.now(self.time_zone).date()

    def check_as_of(self, as_of: date | None) -> None:
        if as_of and as_of > (tomorrow := self.get_local_date() + timedelta(1)):
            raise SettingsError(
                f"The as-of date {as_of} is beyond tomorrow, {tomorrow}.",
                code="future_as_of",
                as_of=as_of,
            )

    @classmethod
    def load(cls, file: Path, only_key: str | None = None, **options: Any) -> Self:
        """Merge `options`, the environment and `file`, in that order of precedence.

        Options that are None are ignored. With `only_key`, only that top-level key is loaded.
        """
        explicit_options = {name: value for name, value in options.items() if value is not None}
        try:
            file_settings = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
        except ValueError as error:
            raise SettingsError(
                f"{file} is not valid TOML: {error}. Put text in quotes, and save it as UTF-8.",
                code="invalid_toml",
                path=file,
            ) from None

        _remove_overrides(file_settings, file)
        variables = EnvSettingsSource(_EnvironmentSettings)()
        configured = _merge_recursively(file_settings, variables)
        merged = _merge_recursively(configured, explicit_options)
        selected = {name: value for name, value in merged.items() if only_key in (None, name)}
        try:
            return cls(**selected)
        except ValidationError as error:
            origin = f"{file} or a RECSYS_ variable" if variables else str(file)
            raise to_settings_error(error, origin=origin) from None

    @classmethod
    def load_valid_keys(cls, file: Path) -> Self:
        """Load the settings that are valid, with defaults for the rest, for error reporting."""
        with suppress(SettingsError):
            return cls.load(file)
        valid = {}
        for name in cls.model_fields:
            with suppress(SettingsError):
                valid[name] = getattr(cls.load(file, only_key=name), name)
        return cls(**valid)


class _EnvironmentSettings(BaseSettings, Settings):
    """The same keys, for pydantic-settings to look up. `Settings()` itself reads no variable."""

    model_config = SettingsConfigDict(env_prefix="RECSYS_", env_nested_delimiter="__")


def _remove_overrides(file_settings: dict[str, Any], file: Path) -> None:
    """Remove the overrides of safety checks from `file_settings`, with a warning."""
    section = file_settings.get("input")
    if not isinstance(section, dict):
        return
    for check in get_args(SafetyCheck):
        key = get_override_key(check)
        if section.pop(key, False):
            message = f"input.{key} is ignored in {file}. Give --accept {check} for one run."
            warn_once(logger, message)


def build_overrides(checks: list[SafetyCheck] | None) -> dict[str, bool]:
    """Return the keys of `[input]` that override `checks`."""
    return dict.fromkeys(map(get_override_key, checks or []), True)


def get_override_key(check: SafetyCheck) -> str:
    """Return the key of `[input]` that overrides `check`."""
    return f"accept_{check.replace('-', '_')}"


def _merge_recursively(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return `base` with `changes` applied, merging nested tables key by key."""
    merged = base | changes
    for key, change in changes.items():
        if isinstance(change, dict) and isinstance(base.get(key), dict):
            merged[key] = _merge_recursively(base[key], change)
    return merged
