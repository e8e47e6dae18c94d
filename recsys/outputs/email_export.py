"""Export a table for e-mail tools: one row per consenting customer, with product details."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, pairwise
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
import pandas as pd

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, IntArray
from recsys.core.logs import warn_once
from recsys.core.settings.outputs import OutputSettings
from recsys.core.trace_ids import append_trace_id
from recsys.data.history import CustomerHistory, History
from recsys.data.history.id_lookup import is_in
from recsys.data.ingest.column_mapping.aliases import EMAIL_HEADERS
from recsys.data.ingest.column_mapping.matcher import normalize_header
from recsys.scoring.context import get_shop_filter
from recsys.scoring.tables.recommendation_set import RecommendationSet

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 50_000_000  # Klaviyo's import limit

_EMAIL_COLUMN = "Email Address"  # Klaviyo and Mailchimp map this header automatically
_EMAIL_PATTERN = r"[^\s@,;]+@[^\s@,;]+\.[^\s@,;]+"
_PRODUCT_DETAIL_COLUMNS = [c.NAME, c.URL, c.IMAGE, c.PRICE]
# An audience has 30 fields, of which 25 are free: the customer's id, and four for each product.
_MAILCHIMP_MAX_PRODUCTS = 6
_MAILCHIMP_MAX_FIELD_BYTES = 255


def iter_email_chunks(
    recommendations: RecommendationSet, history: History
) -> Iterator[pd.DataFrame]:
    """Yield the e-mail table, one shard at a time."""
    outputs = history.settings.outputs
    definitions = recommendations.list_definitions
    list_name = outputs.email_list
    is_mailchimp = outputs.email_tool == "mailchimp"
    if list_name not in definitions:
        warn_once(logger, f"The e-mail file is empty, as this shop has no list {list_name}.")
    k = definitions.get(list_name, definitions[c.MAIN_LIST]).k or 0
    recipient_chunks = _select_recipients(history, _iter_list_chunks(recommendations, list_name))
    details = _build_product_details(recommendations.read_table("products"), outputs)
    add_trace_id = cache(append_trace_id)
    list_chunks = _iter_list_chunks(recommendations, list_name)
    for rows, recipients in zip(list_chunks, recipient_chunks, strict=True):
        if is_mailchimp:
            yield _build_email_table(
                recipients, rows, details, min(k, _MAILCHIMP_MAX_PRODUCTS), add_trace_id, True
            )
            continue
        # An empty value may not clear an earlier import's value, so templates need `product_count`.
        list_lengths = (
            rows[c.CUSTOMER_ID].astype("str").value_counts().reindex(recipients[c.CUSTOMER_ID])
        )
        yield _build_email_table(recipients, rows, details, k, add_trace_id, False).assign(
            as_of=str(recommendations.as_of),
            model_version=recommendations.model_version,
            product_count=list_lengths.to_numpy(),
        )


def _iter_list_chunks(recommendations: RecommendationSet, name: str) -> Iterable[pd.DataFrame]:
    if name in recommendations.personal_list_names:
        return recommendations.iter_chunks(name)
    return [next(recommendations.iter_chunks(c.MAIN_LIST))[:0]]


def _build_email_table(
    recipients: pd.DataFrame,
    rows: pd.DataFrame,
    details: pd.DataFrame,
    k: int,
    add_trace_id: Callable[[str, str], str],
    is_mailchimp: bool,
) -> pd.DataFrame:
    """Return `recipients` with a group of product columns for each rank up to `k`."""
    frames = [recipients]
    for rank in range(1, 1 + k):
        rank_rows = (
            rows[rows[c.RANK] == rank].set_index(c.CUSTOMER_ID).reindex(recipients[c.CUSTOMER_ID])
        )
        product_ids = rank_rows[c.PRODUCT_ID].astype("str")
        product_columns = details.reindex(product_ids).reset_index(drop=True)
        product_columns[c.URL] = _build_traced_urls(
            product_columns[c.URL], rank_rows[c.TRACE_ID], add_trace_id, is_mailchimp
        )
        if is_mailchimp:  # a merge tag has at most ten characters
            frames.append(product_columns.add_prefix(f"p{rank}_").rename(columns=str.upper))
        else:
            product_columns.insert(0, "id", rank_rows[c.PRODUCT_ID].array)
            with_reason = product_columns.assign(reason=rank_rows[c.REASON].array)
            frames.append(with_reason.add_prefix(f"product_{rank}_"))
    return pd.concat(frames, axis=1)


def _select_recipients(history: History, list_chunks: Iterable[pd.DataFrame]) -> list[pd.DataFrame]:
    """Return, for each of `list_chunks`, the customers who have a list and consent.

    An address that several customers share requires the consent of all of them.
    """
    ids_by_chunk = [
        rows.loc[rows[c.RANK] == 1, c.CUSTOMER_ID].astype("str") for rows in list_chunks
    ]
    listed_ids = pd.concat(ids_by_chunk)
    contacts, has_consent, restriction_bits = _collect_customer_contacts(history)
    addresses = contacts[_EMAIL_COLUMN].str.lower()
    lacks_consent = ~has_consent | is_in(addresses, addresses[~has_consent])
    contacts = contacts[is_in(contacts[c.CUSTOMER_ID], listed_ids) & ~lacks_consent]
    if history.settings.outputs.email_tool:
        if addresses.isna().all():
            warn_once(
                logger, "The e-mail file is empty: no id or column of the customers is an address."
            )
        is_mailable = addresses.notna() & _has_all_shared_restrictions(restriction_bits, addresses)
        contacts = contacts[is_mailable[contacts.index]]
        contacts = contacts[~addresses[contacts.index].duplicated()]
    elif addresses.isna().all():
        contacts = contacts.drop(columns=_EMAIL_COLUMN)
    # `listed_ids` and `contacts` are both sorted by customer id.
    recipient_indices = np.flatnonzero(is_in(listed_ids, contacts[c.CUSTOMER_ID]))
    chunk_bounds = np.searchsorted(recipient_indices, np.cumsum([0, *map(len, ids_by_chunk)]))
    return [contacts[start:end].reset_index(drop=True) for start, end in pairwise(chunk_bounds)]


def _collect_customer_contacts(history: History) -> tuple[pd.DataFrame, BoolArray, IntArray]:
    """Return each customer's address and id, consent flag, and uint64 restriction bits."""
    contacts = []
    consent_masks = []
    restriction_bits = []
    eligibility = get_shop_filter(history)
    for shard in chain([history.of([])], history.iter_shards()):
        addresses = _extract_email_addresses(shard)
        contacts.append(pd.DataFrame({_EMAIL_COLUMN: addresses, c.CUSTOMER_ID: shard.customers}))
        consent_masks.append(shard.consents)
        restriction_bits.append(eligibility.get_restriction_bits(shard)[0])
    return (
        pd.concat(contacts, ignore_index=True),
        np.concatenate(consent_masks),
        np.concatenate(restriction_bits),
    )


def _has_all_shared_restrictions(restriction_bits: IntArray, addresses: pd.Series) -> BoolArray:
    """Return a mask of customers who have every restriction of those sharing their address."""
    address_indices = pd.factorize(addresses)[0]
    combined_bits = np.zeros_like(restriction_bits)
    np.bitwise_or.at(combined_bits, address_indices, restriction_bits)
    return np.asarray((combined_bits[address_indices] == restriction_bits).all(axis=1))


def _extract_email_addresses(shard: CustomerHistory) -> pd.Series:
    """Return each customer's address from the customers file, or else their id if it is one."""
    frame = shard.customer_attributes.frame.take(shard.attribute_rows).reset_index(drop=True)
    addresses = pd.Series(None, frame.index, "str")
    columns = [
        frame[name]
        for name in frame
        if normalize_header(name) in (*EMAIL_HEADERS.split(), "fileid")
    ]
    for column in [*columns, pd.Series(shard.customers)]:
        values = column.astype("str").str.strip()
        addresses = addresses.fillna(values.where(values.str.fullmatch(_EMAIL_PATTERN)))
    return addresses


def _build_product_details(products: pd.DataFrame, outputs: OutputSettings) -> pd.DataFrame:
    details = products.set_index(c.PRODUCT_ID)[_PRODUCT_DETAIL_COLUMNS]
    original_urls = details[c.URL]
    details[c.URL] = original_urls.map(
        _add_tracking_parameters, na_action="ignore", parameters=outputs.email_tracking
    )
    details[c.PRICE] = details[c.PRICE].map("{:.2f}".format, na_action="ignore")
    if outputs.email_tool == "mailchimp":  # it truncates long values, which breaks URLs
        details[c.NAME] = details[c.NAME].map(_truncate_field, na_action="ignore")
        tracked_urls = _mask_overlong_urls(details[c.URL])
        details[c.URL] = tracked_urls.fillna(_mask_overlong_urls(original_urls))
        details[c.IMAGE] = _mask_overlong_urls(details[c.IMAGE])
    return details.astype("str").astype("category")


def _build_traced_urls(
    urls: pd.Series,
    trace_ids: pd.Series,
    add_trace_id: Callable[[str, str], str],
    is_mailchimp: bool,
) -> pd.Categorical:
    """Append `trace_ids` to `urls`, once for each distinct pair.

    If `is_mailchimp`, a URL that would exceed the field limit is left without its trace id.
    """
    pairs = pd.DataFrame({c.URL: urls.array, c.TRACE_ID: trace_ids.array})
    pair_indices = pairs.groupby([c.URL, c.TRACE_ID], sort=False, dropna=False).ngroup()
    unique_pairs = pairs.drop_duplicates().astype("str").reset_index(drop=True)
    original_urls = unique_pairs[c.URL]
    complete_pairs = unique_pairs.dropna()
    traced_urls = pd.Series(
        map(add_trace_id, complete_pairs[c.URL], complete_pairs[c.TRACE_ID], strict=True),
        complete_pairs.index,
        "str",
    )
    traced_urls = traced_urls.reindex(unique_pairs.index)
    if is_mailchimp:
        traced_urls = _mask_overlong_urls(traced_urls).fillna(original_urls)
    return pd.Categorical(traced_urls).take(pair_indices.to_numpy())


def _add_tracking_parameters(url: str, parameters: dict[str, str]) -> str:
    """Return `url` with the query `parameters`, replacing any of the same name."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    query = urlencode([*(pair for pair in pairs if pair[0] not in parameters), *parameters.items()])
    return parts._replace(query=query).geturl() if parameters else url


def _truncate_field(text: str) -> str:
    max_bytes = _MAILCHIMP_MAX_FIELD_BYTES - 1  # reserve a byte for the formula-escaping apostrophe
    return text.encode()[:max_bytes].decode(errors="ignore")


def _mask_overlong_urls(urls: pd.Series) -> pd.Series:
    byte_counts = urls.map(lambda url: len(url.encode()), na_action="ignore").astype(float)
    return urls.astype("str").where(byte_counts <= _MAILCHIMP_MAX_FIELD_BYTES)
