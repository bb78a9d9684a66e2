"""Seeded input files for the race. Those of its core jobs are made here, and at scale 1 have 300 to 800 MB each."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl
import tables

HOME = Path(tempfile.gettempdir(), "brimful-race")
BATCH = 1_000_000
LETTERS = np.frombuffer(b"etaoinshrdlcumwfgypbvkjxqz", dtype=np.uint8)
Rng: TypeAlias = np.random.Generator


def random_text(rng: Rng, lengths: np.ndarray) -> pl.Series:
    width = int(lengths.max())
    cells = LETTERS[rng.integers(0, len(LETTERS), (len(lengths), width), dtype=np.uint8)]
    cells[np.arange(width) >= lengths[:, None]] = 0
    return pl.Series(cells.view(f"S{width}").ravel()).cast(pl.String)


def batches(rows: int) -> Iterator[tuple[int, int]]:
    for start in range(0, rows, BATCH):
        yield start, min(BATCH, rows - start)


def user_key(ids: np.ndarray) -> pl.Series:
    return "u" + pl.Series(ids * 2654435761 % 2**40).cast(pl.String)


def words(rng: Rng, scale: float) -> Iterator[pl.DataFrame]:
    """Lines of ten words, Zipf-distributed; frequent words are short."""
    size = int(20e6 * scale)
    lengths = 2 + np.log10(np.arange(1, size + 1)).astype(int) + rng.integers(0, 5, size)
    vocabulary = random_text(rng, lengths)
    for _, n in batches(int(7e6 * scale)):
        ranks = (size ** rng.random((10, n))).astype(np.int64) - 1
        columns = pl.DataFrame({str(i): vocabulary.gather(r) for i, r in enumerate(ranks)})
        yield columns.select(pl.concat_str(pl.all(), separator=" "))


def lines(rng: Rng, scale: float) -> Iterator[pl.DataFrame]:
    """100-byte lines; half share an 18-byte prefix, as URLs and log lines do."""
    for _, n in batches(int(8e6 * scale)):
        text = random_text(rng, np.full(n, 99))
        prefixed = "https://site.test/" + text.str.slice(18)
        yield text.zip_with(pl.Series(rng.random(n) < 0.5), prefixed).to_frame()


def events(rng: Rng, scale: float) -> Iterator[pl.DataFrame]:
    """Sales rows; one note in a hundred needs quoting, and half of those hold a newline."""
    rows = int(10e6 * scale)
    for start, n in batches(rows):
        cents = pl.Series(rng.integers(1, 100_000, n))
        joint = pl.Series([" ", ', "', "\n"]).gather(rng.choice(3, n, p=[0.99, 0.005, 0.005]))
        yield pl.DataFrame(
            {
                "id": np.arange(start, start + n),
                "account": user_key(rng.integers(0, rows, n)),
                "region": "r" + pl.Series(rng.integers(0, 100, n)).cast(pl.String),
                "qty": rng.integers(1, 50, n),
                "price": (cents // 100).cast(pl.String) + "." + (cents % 100).cast(pl.String).str.zfill(2),
                "note": random_text(rng, rng.integers(3, 15, n)) + joint + random_text(rng, rng.integers(3, 15, n)),
            }
        )


def accounts(rng: Rng, scale: float) -> Iterator[pl.DataFrame]:
    """One row for four in five of the accounts that `events` draws from."""
    ids = rng.permutation(int(10e6 * scale))[: int(8e6 * scale)]
    for start, n in batches(len(ids)):
        yield pl.DataFrame(
            {
                "account": user_key(ids[start : start + n]),
                "name": random_text(rng, rng.integers(8, 30, n)),
                "country": random_text(rng, np.full(n, 2)),
            }
        )


MAKERS: dict[str, Callable[[Rng, float], Iterator[pl.DataFrame]]] = {
    "words.txt": words,
    "lines.txt": lines,
    "events.csv": events,
    "accounts.csv": accounts,
}


def write(name: str, path: Path, seed: int, scale: float) -> None:
    rng = np.random.default_rng([seed, list(MAKERS).index(name)])
    with path.open("wb") as out:
        for i, frame in enumerate(MAKERS[name](rng, scale)):
            frame.write_csv(out, include_header=i == 0 and name.endswith(".csv"))


def provide(names: Iterable[str], seed: int, scale: float) -> Path:
    """The folder that holds these inputs. A process of its own makes each that is missing, and frees its memory."""
    folder = HOME / f"seed{seed}-scale{scale:g}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        if name == "by_month":
            provide(["lineitem.parquet"], seed, scale)
        if not (folder / name).exists():
            subprocess.run([sys.executable, __file__, folder / name, str(seed), str(scale)], check=True)
    return folder


if __name__ == "__main__":
    target = Path(sys.argv[1])
    with tempfile.TemporaryDirectory(dir=target.parent) as unfinished:
        maker = write if target.name in MAKERS else tables.write
        maker(target.name, Path(unfinished, target.name), int(sys.argv[2]), float(sys.argv[3]))
        Path(unfinished, target.name).rename(target)
