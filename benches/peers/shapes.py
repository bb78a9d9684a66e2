"""The race's inputs, in shapes that slow other engines down. Each shape is a folder of files with the usual names."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import polars as pl

PREFIX = "p" * 200
Shapes: TypeAlias = Iterator[tuple[str, pl.DataFrame]]
ROW = pl.int_range(pl.len())


def skewed(column: pl.Expr, hot: pl.Expr) -> pl.Expr:
    """Nine rows in ten get the hot value."""
    return pl.when(ROW % 10 == 0).then(column).otherwise(hot)


def keys(usual: pl.DataFrame, longer: int) -> Shapes:
    """Shapes of one column of text, which the prefix makes `longer` times as long."""
    key = pl.col("key")
    yield "sorted", usual.sort(key)
    yield "reversed", usual.sort(key, descending=True)
    yield "all-equal", usual.with_columns(key.first())
    yield "skewed", usual.select(skewed(key, key.first()))
    yield "shared-prefix", usual.head(len(usual) // longer).select(key=PREFIX + key)


def in_lines(keys: pl.DataFrame, count: int) -> pl.DataFrame:
    return keys.group_by(line=ROW // count, maintain_order=True).agg(pl.col("key").str.join(" ")).drop("line")


def texts(usual: Path) -> Shapes:
    lines, words = (
        pl.read_csv(usual / name, has_header=False, new_columns=["key"]) for name in ("lines.txt", "words.txt")
    )
    yield from ((f"{shape}/lines.txt", frame) for shape, frame in keys(lines, 3))
    yield "wide/lines.txt", in_lines(lines, 100)
    words = words.select(pl.col("key").str.split(" ").explode())
    yield from ((f"{shape}/words.txt", in_lines(frame, 10)) for shape, frame in keys(words, 25))
    yield "wide/words.txt", in_lines(words, 1000)


def tables(events: pl.DataFrame, accounts: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
    account, region, known = pl.col("account"), pl.col("region"), pl.lit(accounts["account"][0])
    by_price = events.sort(region, -pl.col("price").cast(float))
    yield "quoted", events, accounts
    yield "sorted", by_price, accounts
    yield "reversed", by_price.reverse(), accounts
    yield "sorted-accounts", events.sort(account), accounts.sort(account)
    yield "reversed-accounts", events.sort(account).reverse(), accounts.sort(account).reverse()
    yield "all-equal", events.with_columns(account=known, region=pl.lit("r11"), price=pl.lit("123.45")), accounts
    yield "skewed", events.with_columns(skewed(account, known), skewed(region, region.first())), accounts

    def some(share: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        few = events.head(len(events) // share)
        return few, accounts.join(few, on="account", how="semi")

    left, right = (frame.with_columns(account=PREFIX + account) for frame in some(8))
    yield "shared-prefix", left.with_columns(region=PREFIX + region), right
    left, right = some(20)
    yield "wide", left.with_columns(pl.col("qty").alias(f"c{i}") for i in range(400)), right


def write(usual: Path, folder: Path) -> None:
    partial = folder.with_suffix(".partial")

    def place(name: str) -> Path:
        (partial / name).parent.mkdir(parents=True, exist_ok=True)
        return partial / name

    for name, frame in texts(usual):
        frame.write_csv(place(name), include_header=False)
    names = "events.csv", "accounts.csv"
    for shape, *frames in tables(*(pl.read_csv(usual / name, infer_schema=False) for name in names)):
        for name, frame in zip(names, frames, strict=True):
            frame.write_csv(place(f"{shape}/{name}"), quote_style="always" if shape == "quoted" else "necessary")
    partial.rename(folder)


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]))
