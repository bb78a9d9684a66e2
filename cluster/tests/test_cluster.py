"""Each job on the cluster must give what it gives locally, with every child inside its budget."""

import gzip
import random
import re
import shlex
import subprocess
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from standalone import LAUNCHER, Standalone, descendants, status

TARGET = Path(__file__).resolve().parents[2] / "target/debug"
BRIMFUL, EXAMPLE = TARGET / "brimful", TARGET / "examples/cluster_word_count"
SQL = TARGET / "brimful-sql"
QUICK_JVM = [f"--conf=spark.{side}.extraJavaOptions=-XX:TieredStopAtLevel=1" for side in ("driver", "executor")]


class ClusterTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.cluster = Standalone(cls.folder)
        cls.addClassCleanup(cls.cluster.stop)
        draw = random.Random(1)
        notes = ["plain " * 8, '"two\nlines, ""quoted"""', '5" pipe']
        rows = (
            f"{n},u{draw.randrange(200_000)},{draw.randrange(9999) / 100},{draw.choice(notes)}\n"
            for n in range(600_000)
        )
        (cls.folder / "events $(x).csv").write_text("id,account,price,note\n" + "".join(rows))
        (cls.folder / "accounts.jsonl").write_text(
            "".join(f'{{"account":"u{n}","rank":{n}}}\n' for n in range(0, 300_000, 2))
        )

    def submit(self, binary, arguments, settings=()):
        options = [*QUICK_JVM, *(f"--conf={setting}" for setting in settings)]
        return self.cluster.submit(*options, LAUNCHER, "--binary", binary, "--partitions", "4", "--", *arguments)

    def finish(self, driver):
        """Waits for the job, watching the peak RSS of its children from outside."""
        peaks = {}
        while driver.poll() is None:
            for pid in (pid for worker in self.cluster.daemons[1:] for pid in descendants(worker.pid)):
                if status(pid, "Name").startswith(("brimful", "cluster_word")):
                    peaks[pid] = max(peaks.get(pid, 0), int(status(pid, "VmHWM")))
            time.sleep(0.05)
        self.assertEqual(driver.returncode, 0, self.cluster.driver_log()[-3000:])
        summary = re.search(r"peaked at ([\d.]+) of (\d+) MiB.*overhead was (\d+)m", self.cluster.driver_log())
        peak, budget, overhead = map(float, summary.groups())
        self.assertLessEqual(max(peak, max(peaks.values()) / 1024), budget)
        self.assertEqual(overhead, 384 + budget)

    def check(self, line, binary=BRIMFUL, header=True, ordered=True, meanwhile=lambda driver: None):
        budget = {BRIMFUL: "32m", SQL: "96m"}.get(binary)
        arguments = shlex.split(line) + (["--memory", budget, "--output"] if budget else [])
        subprocess.run([binary, *arguments, "local"], cwd=self.folder, check=True)
        driver = self.submit(binary, [*arguments, "result"])
        # Children live for moments, so they are watched from the start.
        with ThreadPoolExecutor() as pool:
            watched = pool.submit(self.finish, driver)
            meanwhile(driver)
            watched.result()
        success, *parts = sorted((self.folder / "result").iterdir())
        self.assertEqual((success.name, len(parts), list(self.folder.glob(".result*"))), ("_SUCCESS", 4, []))
        lines = [line for i, part in enumerate(parts) for line in part.read_text().splitlines()[header and i > 0 :]]
        local = (self.folder / "local").read_text().splitlines()
        self.assertTrue(
            lines == local if ordered else sorted(lines) == sorted(local), f"{len(lines)} and {len(local)} lines"
        )

    def test_word_count(self):
        self.check("word-count 'events $(x).csv' --top 5000")

    def test_group_by(self):
        self.check("group-by 'events $(x).csv' --by account --agg count,sum:price,median:price,last:id")

    def test_distinct(self):
        self.check("distinct 'events $(x).csv' --by account --count")

    def test_join(self):
        self.check("join 'events $(x).csv' accounts.jsonl --on account --how full", ordered=False)

    def test_sql(self):
        query = "SELECT rank % 1000 AS r, sum(price) FROM e JOIN a USING (account) GROUP BY 1 ORDER BY 1"
        self.check(f"'{query}' --table 'e=events $(x).csv' --table a=accounts.jsonl", binary=SQL)

    def test_library_program(self):
        self.check("'events $(x).csv'", binary=EXAMPLE, header=False)

    def test_bad_input_is_reported_once_and_replaces_nothing(self):
        (self.folder / "kept").mkdir()
        older = '{"writer": "brimful", "parts": {}}'
        (self.folder / "kept/_SUCCESS").write_text(older)
        self.assertEqual(
            self.submit(BRIMFUL, ["group-by", "events $(x).csv", "--agg", "sum:note", "-o", "kept"]).wait(), 1
        )
        self.assertRegex(self.cluster.driver_log(), r'brimful: events \$\(x\).csv, line \d+: column "note"')
        self.assertNotRegex(self.cluster.driver_log(), r"Starting task \d+\.1")
        self.assertEqual([path.read_text() for path in (self.folder / "kept").iterdir()], [older])

    def test_tables_of_others_and_results_that_were_added_to_are_not_replaced(self):
        for name, success in [("sparks", ""), ("added-to", '{"writer": "brimful", "parts": {}}')]:
            (table := self.folder / name).mkdir()
            (table / "_SUCCESS").write_text(success)
            (table / "part-00000.csv").write_text("precious")
            self.assertEqual(self.submit(BRIMFUL, ["sort", "accounts.jsonl", "-o", name]).wait(), 2)
            self.assertIn("not replaced", self.cluster.driver_log())
            self.assertEqual((table / "part-00000.csv").read_text(), "precious")

    def test_half_a_core_a_python_limit_and_a_compressed_output(self):
        # The program fails if it finds its address space limited.
        checked = self.folder / "checked"
        checked.write_text(f'#!/bin/bash\n[[ $(ulimit -v) == unlimited ]] && exec {BRIMFUL} "$@"\n')
        checked.chmod(0o755)
        settings = ["spark.task.cpus=0.5", "spark.executor.pyspark.memory=2g"]
        driver = self.submit(checked, ["convert", "accounts.jsonl", "-m", "32m", "-o", "packed.jsonl.gz"], settings)
        self.assertEqual(driver.wait(), 0, self.cluster.driver_log()[-3000:])
        self.assertIn(f"overhead was {384 + 2 * 32 + 2048}m", self.cluster.driver_log())
        parts = sorted((self.folder / "packed.jsonl.gz").glob("part-*.jsonl.gz"))
        unpacked = b"".join(gzip.decompress(part.read_bytes()) for part in parts)
        self.assertTrue(unpacked == (self.folder / "accounts.jsonl").read_bytes())

    def test_what_cannot_run_is_refused_before_spark_starts(self):
        for arguments, words in [
            (["sort", "-o", "result"], "standard input"),
            (["sort", "accounts.jsonl", "-o", "."], "not replaced"),
        ]:
            self.assertEqual(self.submit(BRIMFUL, arguments).wait(), 2)
            self.assertIn(words, self.cluster.driver_log())
            self.assertNotIn("SparkContext", self.cluster.driver_log())

    def test_with_a_worker_killed_during_the_shuffle_a_sort_is_still_right(self):
        """Later tests run on the one worker that is left."""

        def kill_a_worker(driver):
            worker, children = self.cluster.daemons[2], []
            # By now the worker holds shuffle output, and one of its children is reading some.
            while not (
                children and re.search(r"Submitting \d+ missing tasks from ResultStage 2", self.cluster.driver_log())
            ):
                self.assertIsNone(driver.poll(), self.cluster.driver_log()[-3000:])
                children = [pid for pid in descendants(worker.pid) if status(pid, "Name") == "brimful"]
            self.cluster.kill(worker, spare="brimful")
            time.sleep(1)
            self.assertEqual(
                [pid for pid in children if status(pid, "State") not in "0Z"], [], "a child outlived its parent"
            )

        self.check("sort 'events $(x).csv' --by price:desc", meanwhile=kill_a_worker)
        self.assertIn("Lost executor", self.cluster.driver_log())


if __name__ == "__main__":
    unittest.main()
