"""Convert downloaded data sets for the benchmarks: `python benchmarks/prepare.py SET ...`.

docs/datasets.md lists the downloads. Complete Journey and MovieLens need no preparation.
"""

import argparse
import ast
import gzip
import html
import io
import json
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd
from datasets import AMAZON_BEAUTY, AMAZON_SPORTS, ONLINE_RETAIL, TMALL, DataSet


def prepare_online_retail(data_set: DataSet) -> None:
    """Split the workbook into one CSV file a day, as a shop would export them."""
    with zipfile.ZipFile(data_set.get_path(data_set.download_names[0])) as archive:
        lines = pd.read_excel(io.BytesIO(archive.read("Online Retail.xlsx")), engine="calamine")
    with tarfile.open(data_set.directory / "by-day.tar.xz", "w:xz") as daily_archive:
        for day, day_lines in lines.groupby(lines.InvoiceDate.dt.date):
            text = day_lines.to_csv(index=False).encode()
            member = tarfile.TarInfo(f"by-day/{day}.csv")
            member.size = len(text)
            daily_archive.addfile(member, io.BytesIO(text))


def prepare_tmall(data_set: DataSet) -> None:
    """Rewrite dates such as 6月4日 as 6-4. Only digits are read, as copies differ in encoding."""
    column_names = ["user_id", "brand_id", "type", "visit_datetime"]
    path = data_set.get_path(data_set.download_names[0])
    raw_rows = pd.read_csv(path, header=0, names=column_names, dtype=str, encoding="latin-1")
    raw_rows["visit_datetime"] = raw_rows.visit_datetime.str.findall("[0-9]+").str.join("-")
    raw_rows.to_csv(data_set.directory / "events.csv.xz", index=False)


def prepare_amazon(
    data_set: DataSet, build_products: Callable[[pd.DataFrame], pd.DataFrame]
) -> None:
    """Write the reviews as events, and the reviewed products as `build_products` returns them."""
    reviews_path, metadata_path = map(data_set.get_path, data_set.download_names)
    events = read_review_events(reviews_path)
    # The metadata's lines are Python literals, not JSON.
    metadata = pd.DataFrame(iter_records(metadata_path, ast.literal_eval)).set_index("asin")
    metadata = metadata.loc[sorted(events.product_id.unique())].rename_axis("product_id")
    events.to_parquet(data_set.directory / "events.parquet", index=False)
    build_products(metadata).reset_index().to_parquet(
        data_set.directory / "products.parquet", index=False
    )


def iter_records(path: Path, parse: Callable[[str], dict]) -> Iterator[dict]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        yield from map(parse, lines)


def read_review_events(path: Path) -> pd.DataFrame:
    reviews = pd.DataFrame(iter_records(path, json.loads))
    events = pd.DataFrame(
        {
            "timestamp": pd.to_datetime(reviews.unixReviewTime, unit="s").dt.as_unit("us"),
            "customer_id": reviews.reviewerID,
            "product_id": reviews.asin,
        }
    )
    return events.sort_values(list(events.columns))


def extract_attributes(metadata: pd.DataFrame) -> pd.DataFrame:
    category_path = metadata.categories.str[0]  # such as Beauty, Skin Care, Face, Cleansers
    return pd.DataFrame(
        {
            "name": metadata.title.map(html.unescape, na_action="ignore"),
            "price": metadata.price.map(str, na_action="ignore"),
            "brand": metadata.brand.mask(metadata.brand == ""),
            "category": category_path.str[-1],
            "department": category_path.str[1],
        }
    )


def encode_tags(metadata: pd.DataFrame) -> pd.DataFrame:
    """Encode the brand and all categories as numbers, such as 23|2|147.

    A missing brand has its own tag.
    """
    categories = metadata.categories.map(lambda paths: list(chain.from_iterable(paths)))
    tags = (metadata.brand.fillna("").map(lambda brand: [brand]) + categories).explode()
    tag_codes = pd.Series(pd.factorize(tags)[0] + 1, tags.index).astype(str)
    return tag_codes.groupby("product_id").agg("|".join).to_frame("tags")


PREPARE_FUNCTIONS = {
    ONLINE_RETAIL: prepare_online_retail,
    TMALL: prepare_tmall,
    AMAZON_BEAUTY: partial(prepare_amazon, build_products=extract_attributes),
    AMAZON_SPORTS: partial(prepare_amazon, build_products=encode_tags),
}


def main() -> None:
    data_sets = {data_set.name: data_set for data_set in PREPARE_FUNCTIONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=data_sets)
    for data_set in map(data_sets.get, parser.parse_args().sets):
        PREPARE_FUNCTIONS[data_set](data_set)
        print(f"prepared {data_set.directory}", flush=True)


if __name__ == "__main__":
    main()
