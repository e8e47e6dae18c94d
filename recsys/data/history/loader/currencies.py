"""Convert a log's prices to one currency. A price with no exchange rate becomes unknown."""

from dataclasses import dataclass

from duckdb import ConstantExpression, DuckDBPyRelation

from recsys.core.settings.schema import Currency


@dataclass(frozen=True)
class CurrencyConversion:
    """The exchange rates for a log's prices."""

    main_currency: str | None
    rates: dict[str, float]  # the value of one unit, in the main currency
    unconverted_currencies: tuple[str, ...]  # those in the log that have no rate

    def build_price_sql(self, only_currency: str | None) -> str:
        """Return SQL for an event's price in the main currency.

        With `only_currency`, prices in it are not converted, and all others are null.
        """
        if only_currency:
            return f"if(currency = {ConstantExpression(only_currency)}, price, NULL)"
        if not self.rates and not self.unconverted_currencies:
            return "price"
        rates = (self.rates | {self.main_currency or "": 1.0}).items()
        cases = " ".join(f"WHEN {ConstantExpression(name)} THEN {rate}" for name, rate in rates)
        return f"price * if(currency IS NULL, 1, CASE currency {cases} END)"


def infer_currency_conversion(events: DuckDBPyRelation, settings: Currency) -> CurrencyConversion:
    """Infer the conversion. The main currency defaults to the most frequent one with no rate."""
    rates = {name.upper(): rate for name, rate in settings.rates.items()}
    priced_events = events.filter("currency IS NOT NULL AND price IS NOT NULL")
    counts = priced_events.aggregate("currency, count(*) AS n").order("n DESC, currency").fetchall()
    without_rate = [name for name, _ in counts if name not in rates]
    main_currency = settings.main.upper() if settings.main else next(iter(without_rate), None)
    return CurrencyConversion(
        main_currency, rates, tuple(name for name in without_rate if name != main_currency)
    )
