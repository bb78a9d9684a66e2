"""Runs the job of spill_vs_cores.rs in Spark, and prints Spark's figures beside Brimful's.

Usage: python spill_in_spark.py spill_vs_cores.csv

It needs `pip install pyspark` and Java 17. Each row of the CSV file is run with `local[N]`, the same records and
partitions, and a pool of the same size and kind.
"""

import csv
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

MIB = 1 << 20
HEAP = 2048 * MIB
RESERVED = 300 * MIB
NUMBERS = "abcd"


def pool_settings(row: dict[str, str]) -> dict[str, str]:
    if row["policy"] != "unified":
        sys.exit("Spark has had no static policy since 3.0; run spill_vs_cores with --policy unified")
    if row["pages"] == "off-heap":
        return {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": row["pool"]}
    return {"spark.memory.fraction": str(int(row["pool"]) / (HEAP - RESERVED))}


def run(row: dict[str, str], log: Path) -> None:
    settings = {
        "spark.master": f"local[{row['slots']}]",
        "spark.driver.memory": f"{HEAP // MIB}m",
        "spark.sql.shuffle.partitions": row["partitions"],
        "spark.sql.adaptive.enabled": "false",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": log.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        **pool_settings(row),
    }
    with SparkSession.builder.config(map=dict(settings)).getOrCreate() as spark:
        numbers = [f"double(id + {place}) AS {name}" for place, name in enumerate(NUMBERS)]
        ids = spark.range(0, int(row["records"]), 1, int(row["partitions"]))
        records = ids.selectExpr(f"xxhash64(id % {row['keys']}) AS key", *numbers)
        # Brimful sorts in its first stage and merges in the second, and this is the same work as that first stage.
        result = records.sortWithinPartitions("key") if row["job"] == "sort" else records.groupBy("key").sum(*NUMBERS)
        result.write.format("noop").mode("overwrite").save()


def first_stage(log: Path) -> list[dict[str, Any]]:
    """The metrics of each task."""
    (path,) = log.glob("local-*")
    events = map(json.loads, path.read_text().splitlines())
    return [it["Task Metrics"] for it in events if it["Event"] == "SparkListenerTaskEnd" and it["Stage ID"] == 0]


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    print("       Brimful, MiB                  Spark, MiB")
    print("slots  task peak  spilled  to disk   task peak  spilled  spill files  shuffle files")
    for row in csv.DictReader(Path(sys.argv[1]).read_text().splitlines()):
        with tempfile.TemporaryDirectory() as log:
            run(row, Path(log))
            tasks = first_stage(Path(log))
        sizes = [
            *(int(row[name]) for name in ("task_peak", "spilled_memory", "written_to_disk")),
            statistics.median(task["Peak Execution Memory"] for task in tasks),
            sum(task["Memory Bytes Spilled"] for task in tasks),
            sum(task["Disk Bytes Spilled"] for task in tasks),
            sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks),
        ]
        cells = (f"{size / MIB:{width}.0f}" for size, width in zip(sizes, (10, 8, 8, 11, 8, 12, 14), strict=True))
        print(f"{row['slots']:>5}", *cells, flush=True)


if __name__ == "__main__":
    main()
