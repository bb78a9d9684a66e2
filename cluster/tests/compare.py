"""Times word-count and group-many on one cluster, as Brimful tasks and as Spark SQL.

Usage: compare.py BINARY INPUT_FOLDER. Memory is the peak of the summed RSS of the driver and of all that the workers
start, sampled five times a second.
"""

import sys
import tempfile
import time
from pathlib import Path

from pyspark.sql import SparkSession
from standalone import LAUNCHER, Standalone, descendants, status

EVENTS = "id LONG, account STRING, region STRING, qty LONG, price DOUBLE, note STRING"


def spark_sql(job: str, inputs: Path) -> None:
    spark = SparkSession.builder.config("spark.sql.shuffle.partitions", 8).getOrCreate()
    if job == "word-count":
        words = spark.read.text(str(inputs / "words.txt")).selectExpr("explode(split(value, ' ')) AS word")
        result = spark.sql("SELECT word, count(*) AS count FROM {t} GROUP BY word ORDER BY count DESC, word", t=words)
    else:
        events = spark.read.csv(str(inputs / "events.csv"), EVENTS, header=True, escape='"', multiLine=True)
        result = spark.sql("SELECT account, count(*), sum(qty), sum(price) FROM {t} GROUP BY account", t=events)
    result.write.csv("by-spark", mode="overwrite", header=True)


def measure(cluster: Standalone, *arguments: str | Path) -> str:
    started, driver, peak = time.monotonic(), cluster.submit(*arguments), 0
    while driver.poll() is None:
        pids = [driver.pid, *(pid for parent in (driver, *cluster.daemons[1:]) for pid in descendants(parent.pid))]
        peak = max(peak, sum(int(status(pid, "VmRSS")) for pid in pids))
        time.sleep(0.2)
    if driver.returncode:
        raise RuntimeError(cluster.driver_log()[-3000:])
    return f"{time.monotonic() - started:6.1f} s {peak // 1024:6} MiB"


def compare(binary: Path, inputs: Path) -> None:
    jobs = {
        "word-count": ["word-count", f"{inputs}/words.txt"],
        "group-many": [
            "group-by",
            f"{inputs}/events.csv",
            "--by",
            "account",
            "--agg",
            "count,sum:qty,sum:price",
            "--unordered",
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        cluster = Standalone(Path(folder))
        try:
            for job, arguments in jobs.items():
                print(
                    job,
                    "Brimful  ",
                    measure(cluster, LAUNCHER, "--binary", binary, "--", *arguments, "-m", "256m", "-o", "ours"),
                    flush=True,
                )
                print(job, "Spark SQL", measure(cluster, Path(__file__).resolve(), "--sql", job, inputs), flush=True)
        finally:
            cluster.stop()


if __name__ == "__main__":
    if sys.argv[1] == "--sql":
        spark_sql(sys.argv[2], Path(sys.argv[3]))
    else:
        compare(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
