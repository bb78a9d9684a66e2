"""Races brimful against itself: by budget, by input size, by slots, by the input's shape, and against its library.

Run it from the project's root, after `cargo build --release --bins --example word_count`. The runs that are compared
take turns, and each figure is the least of its runs, since noise only adds time. Each turn is two runs in a row,
because a virtual machine gives memory that lies idle back to its host, and the next run that touches it pays for that.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from inputs import MAKERS
from race import HERE, JOBS

RELEASE = Path("target/release").resolve()
DATA = Path(tempfile.gettempdir(), "brimful-race")
Command = tuple[Path, list[str]]
"""A folder, and what to run in it."""


def inputs(scale: float) -> Path:
    (folder := DATA / f"seed1-scale{scale:g}").mkdir(parents=True, exist_ok=True)
    for name in (name for name in MAKERS if not (folder / name).exists()):
        subprocess.run([sys.executable, HERE / "inputs.py", folder / name, "1", str(scale)], check=True)
    return folder


def brimful(folder: Path, job: str, memory: str = "256m", slots: int = 2) -> Command:
    return folder, [
        f"{RELEASE}/brimful",
        *job.split(),
        "--memory",
        memory,
        "--slots",
        str(slots),
        "--output",
        f"{DATA}/out",
    ]


def compare(commands: dict[str, Command], runs: int) -> dict[str, tuple[float, int]]:
    """The least seconds and the greatest peak RSS, in MiB, of each."""
    best = dict.fromkeys(commands, (float("inf"), 0))
    for _ in range(runs):
        for name, (folder, command) in (turn for turn in commands.items() for _ in range(2)):
            started = time.perf_counter()
            done = subprocess.run(["/usr/bin/time", "-f", "%M", *command], cwd=folder, capture_output=True, check=True)
            seconds, peak = time.perf_counter() - started, -(-int(done.stderr.split()[-1]) // 1024)
            best[name] = min(best[name][0], seconds), max(best[name][1], peak)
            (DATA / "out").unlink(missing_ok=True)
    return best


def table(title: str, runs: int, variants: Callable[[str], dict[str, Command]], jobs: Iterable[str]) -> None:
    """A row for each job, with each variant's time over the first one's."""
    print(title, flush=True)
    for job in jobs:
        best = compare(variants(JOBS[job]), runs)
        first = next(iter(best.values()))[0]
        print(
            f"  {job:<11}",
            *(f"{name}: {s:5.2f} s {s / first:5.2f}x {mib:4} MiB |" for name, (s, mib) in best.items()),
            flush=True,
        )


def reshape(usual: Path) -> Path:
    """The race's lines and events, in shapes that slow other engines down."""
    (folder := usual / "shapes").mkdir(exist_ok=True)
    if (folder / "quoted.csv").exists():
        return folder
    lines, draw = (usual / "lines.txt").read_bytes().splitlines(keepends=True), random.Random(1)
    shapes: dict[str, Iterable[bytes]] = {
        "sorted.txt": sorted(lines),
        "reversed.txt": sorted(lines, reverse=True),
        "all-equal.txt": lines[:1] * len(lines),
        "skewed.txt": (lines[int(len(lines) ** draw.random() ** 2) - 1] for _ in lines),
        "shared-prefix.txt": (b"p" * 200 + line[-20:] for line in lines[: len(lines) // 2]),
    }
    for name, shaped in shapes.items():
        (folder / name).write_bytes(b"".join(shaped))

    import polars as pl

    events = pl.read_csv(usual / "events.csv", infer_schema=False)
    order, account = [pl.col("region"), -pl.col("price").cast(float)], pl.col("account")
    for name, frame in {
        "sorted": events.sort(order),
        "reversed": events.sort(order).reverse(),
        "all-equal": events.with_columns(account=account.first(), region=pl.lit("r11"), price=pl.lit("123.45")),
        "skewed": events.with_columns(
            pl.when(pl.int_range(pl.len()) % 10 > 0).then(it.first()).otherwise(it)
            for it in (account, pl.col("region"))
        ),
        "shared-prefix": events.head(len(events) // 8).with_columns(
            account="p" * 200 + account, region="p" * 200 + pl.col("region")
        ),
        "wide": events.head(len(events) // 20).with_columns(pl.col("qty").alias(f"c{i}") for i in range(400)),
    }.items():
        frame.write_csv(folder / f"{name}.csv")
    events.write_csv(folder / "quoted.csv", quote_style="always")
    return folder


def shapes(runs: int) -> None:
    print("Time per byte over that of the race's input", flush=True)
    folder = reshape(usual := inputs(0.5))
    for job in ("sort-lines", "sort-csv", "group-few", "group-many"):
        name = JOBS[job].split()[1]
        files = {"usual": usual / name} | {path.stem: path for path in sorted(folder.glob(f"*{Path(name).suffix}"))}
        best = compare(
            {shape: brimful(usual, JOBS[job].replace(name, str(path))) for shape, path in files.items()}, runs
        )
        costs = {shape: best[shape][0] / path.stat().st_size for shape, path in files.items()}
        print(
            f"  {job:<11}",
            *(f"{shape} {cost / costs['usual']:.2f}x |" for shape, cost in list(costs.items())[1:]),
            flush=True,
        )


def library(runs: int) -> None:
    folder = inputs(1)
    both = {
        "command": brimful(folder, "word-count words.txt --top 10"),
        "example": (folder, [f"{RELEASE}/examples/word_count", "words.txt"]),
    }
    table("The library against the command", runs, lambda _: both, ["word-count"])


def small(runs: int) -> None:
    (DATA / "small.csv").write_bytes(b"".join((inputs(0.5) / "events.csv").open("rb").readlines(1024)))
    jobs = [
        "word-count small.csv",
        "sort small.csv",
        "group-by small.csv --by region",
        "join small.csv small.csv --on id",
    ]
    for memory in ("32m", "4g", "1t"):
        best = compare({job.split()[0]: brimful(DATA, job, memory) for job in jobs}, 10 * runs)
        print(f"1 KB at {memory:<4}", *(f"{name} {seconds * 1000:.1f} ms |" for name, (seconds, _) in best.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    checks: dict[str, Callable[[int], None]] = {
        "budget": lambda runs: table(
            "By budget", runs, lambda job: {it: brimful(inputs(1), job, it) for it in ("4g", "256m", "32m")}, args.jobs
        ),
        "size": lambda runs: table(
            "By scale", runs, lambda job: {f"{it:g}": brimful(inputs(it), job) for it in (0.5, 5)}, args.jobs
        ),
        "slots": lambda runs: table(
            "By slots", runs, lambda job: {f"{it}": brimful(inputs(1), job, slots=it) for it in (2, 1, 16)}, args.jobs
        ),
        "shapes": shapes,
        "library": library,
        "small": small,
    }
    parser.add_argument("checks", nargs="*", default=list(checks), help=f"any of {', '.join(checks)}")
    parser.add_argument("--jobs", type=lambda text: text.split(","), default=list(JOBS))
    parser.add_argument("--runs", type=int, default=2, help="turns for each")
    args = parser.parse_args()
    for check in args.checks:
        checks[check](args.runs)


if __name__ == "__main__":
    main()
