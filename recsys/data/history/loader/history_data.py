"""The loader's result."""

from dataclasses import dataclass, field
from datetime import date

from recsys.core.arrays import BoolArray
from recsys.core.settings.schema import Settings
from recsys.core.workspace.arm_pins import ArmPins
from recsys.data.history.aggregates import ShopTotals
from recsys.data.history.customer_history import CustomerHistory
from recsys.data.history.identity import IdentityResolver
from recsys.data.history.loader.attribute_snapshots import AttributeTables
from recsys.data.history.loader.currencies import CurrencyConversion
from recsys.data.history.loader.shards import StoredShards
from recsys.data.history.sampling import SamplingKeys


@dataclass(frozen=True, eq=False, repr=False)
class HistoryData(CustomerHistory):
    """The stored fields of a History. History adds the statistics derived from them."""

    settings: Settings
    effective_date: date  # on which the lists are shown; see RunDates
    identity_resolver: IdentityResolver  # of the whole shop, even in a sample
    attribute_tables: AttributeTables
    fee_ids: tuple[str, ...]  # product ids that were excluded as fees
    currencies: CurrencyConversion
    likes_are_purchases: bool  # as in a log that has only ratings
    is_withdrawn: dict[int, bool]  # by source version of the events
    has_renamed_ids: bool  # some resolved ids differ from the log's raw ids
    active_source_versions: tuple[int, ...] = ()  # as in HistorySource
    arm_pins: ArmPins = field(default_factory=dict)
    # Before the first products file: the products that it has as not for sale. Only for outputs.
    future_unpublished_mask: BoolArray | None = None
    integer_id_columns: tuple[str, ...] = ()  # the id columns that came in a frame as integers
    totals: ShopTotals | None = None  # of the whole shop, if this is a sample of it
    sampling_keys: SamplingKeys | None = None  # if this is not a sample
    stored_shards: StoredShards | None = None
