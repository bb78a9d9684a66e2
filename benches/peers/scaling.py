"""Races brimful against itself: by budget, by input size, by slots, by the input's shape, and against its library.
It also finds the share of each job that only one thread can do, for which it needs strace.

Run it from the project's root, after `cargo build --release --bins --example word_count`. The runs that are compared
take turns, and each figure is the least of its runs, since noise only adds time. Each turn is two runs in a row,
because a virtual machine gives memory that lies idle back to its host, and the next run that touches it pays for that.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from inputs import HOME as DATA
from inputs import MAKERS, provide
from jobs import CORE
from race import HERE

RELEASE = Path("target/release").resolve()
JOBS = {name: job.call or "" for name, job in CORE.items()}
Command = tuple[Path, list[str]]
"""A folder, and what to run in it."""


def inputs(scale: float) -> Path:
    return provide(MAKERS, 1, scale)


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


def shapes(runs: int) -> None:
    print("Time per byte over that of the race's input", flush=True)
    if not (shaped := inputs(0.5) / "shapes").exists():
        subprocess.run([sys.executable, HERE / "shapes.py", inputs(0.5), shaped], check=True)
    for job, call in JOBS.items():
        names = [word for word in call.split() if word in MAKERS]
        folders = [inputs(0.5), *sorted(path.parent for path in shaped.glob(f"*/{names[0]}"))]
        best = compare({folder.name: brimful(folder, call) for folder in folders}, runs)
        usual, *costs = (best[it.name][0] / sum((it / name).stat().st_size for name in names) for it in folders)
        print(
            f"  {job:<11}", *(f"{it.name} {cost / usual:.2f}x |" for it, cost in zip(folders[1:], costs, strict=True))
        )


def serial(jobs: Iterable[str]) -> None:
    """On one slot, the time outside stages and the time in writing the output. More slots would shorten neither."""
    print("The serial share of the time on one slot", flush=True)
    for job in jobs:
        folder, command = brimful(inputs(1), JOBS[job], slots=1)
        trace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=write", "--summary-only", "--summary-wall-clock"]
        started = time.perf_counter()
        done = subprocess.run([*trace, *command, f"--metrics={DATA}/m"], cwd=folder, capture_output=True, check=True)
        seconds = time.perf_counter() - started
        outside = seconds - sum(stage["seconds"] for stage in json.loads((DATA / "m").read_text())["stages"])
        writing = float(done.stderr.splitlines()[-1].split()[1])
        print(f"  {job:<11} outside stages {outside / seconds:5.1%} | writing {writing / seconds:5.1%}", flush=True)
        (DATA / "out").unlink()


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
        "serial": lambda _: serial(args.jobs),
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
