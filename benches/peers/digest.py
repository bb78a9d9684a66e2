"""Whether two engines have given the same result, although they spell numbers and times in their own ways."""

import math
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from jobs import Job


@dataclass
class Digest:
    rows: int
    hashed: int
    """Of each row's text and whole numbers, and of its place if the order counts."""
    sums: list[float]
    """For each column with fractions, its sum with weights from that hash."""

    def agrees_with(self, other: "Digest") -> bool:
        are_close = (math.isclose(a, b, rel_tol=1e-9) for a, b in zip(self.sums, other.sums, strict=False))
        return (self.rows, self.hashed, len(self.sums)) == (other.rows, other.hashed, len(other.sums)) and all(
            are_close
        )


def digest(job: Job, output: Path) -> Digest:
    parts = sorted(output.glob(f"part-*.{job.output.replace('txt', 'csv')}")) if output.is_dir() else [output]
    if job.output == "parquet":
        rows = pl.scan_parquet(parts)
    else:
        rows = pl.scan_csv(parts, has_header=job.output == "csv", infer_schema=False)
    first = rows.head(1000).collect()
    numbers = {}
    for name, kind in first.schema.items():
        number = pl.col(name).cast(pl.Float64, strict=False)
        if not kind.is_temporal() and first.select((number.is_null() == pl.col(name).is_null()).all()).item():
            numbers[name] = number
    are_whole = rows.select((number == number.round()).all() for number in numbers.values()).collect(engine="streaming")
    fractions = [numbers[column.name] for column in are_whole if not column.item()]
    exact = [numbers[column.name] for column in are_whole if column.item()]
    exact += [pl.col(name).cast(pl.String) for name in first.columns if name not in numbers]
    rows = rows.with_row_index("place")
    exact.append(pl.col("place") if job.is_ordered else pl.col("place") * 0)
    weight = pl.struct(exact).hash() % 1_000_003
    sums = [(weight * fraction).sum().alias(f"sum {place}") for place, fraction in enumerate(fractions)]
    count, hashed, *totals = rows.select(pl.len(), weight.sum(), *sums).collect(engine="streaming").row(0)
    return Digest(count, hashed if count else 0, totals)
