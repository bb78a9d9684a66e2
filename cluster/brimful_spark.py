"""Runs a Brimful job on Spark, which schedules, shuffles and retries while every task is our program.

    spark-submit --master URL brimful_spark.py --binary PATH -- group-by events/ --by account --output result/

The program is run once here for its plan, and then once for each task, with a pipe in and a pipe out.
"""

import argparse
import json
import math
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
import uuid
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

from pyspark import RDD, Accumulator, AccumulatorParam, SparkConf, SparkContext, SparkFiles, StorageLevel

MIB = 1 << 20
BYTES_PER_TASK = 256 * MIB
MOST_TASKS = 65_535
BUCKETS = 1 << 24
HEADER = "<cI"

Json = dict[str, Any]
Block = tuple[bytes, bytes, bytes]
"""Its first key, its last key, and its content."""


class JobError(Exception):
    """A failure in our own words, with the exit status for it."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message, status)


def feed(pipe: IO[bytes], order: Json | None, blocks: Iterable[bytes]) -> None:
    """Writes the order, the blocks and the end. A child that stops reading says why itself."""
    with suppress(BrokenPipeError):
        text = json.dumps(order).encode()
        pipe.write(struct.pack(HEADER, b"J", len(text)) + text)
        for block in blocks:
            pipe.write(struct.pack(HEADER, b"B", len(block)) + block)
        pipe.write(struct.pack(HEADER, b"E", 0))
        pipe.flush()


def converse(
    command: list[str], folder: str, order: Json | None, blocks: Iterable[bytes], answer: Json
) -> Iterator[Block]:
    """Runs one child. Yields its blocks, and leaves its last message and its standard error in `answer`."""
    (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
    with tempfile.TemporaryFile() as log, open(our_input, "rb") as source, open(our_output, "wb", buffering=0) as sink:
        try:
            child = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, "BRIMFUL_CLUSTER": f"{their_input},{their_output}"},
                pass_fds=(their_input, their_output),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
        finally:
            os.close(their_input)
            os.close(their_output)
        failures: list[BaseException] = []

        def feed_or_kill() -> None:
            try:
                feed(sink, order, blocks)
            except BaseException as failure:  # Spark must see a failed fetch, to run its stage again.
                failures.append(failure)
                child.kill()

        feeder = threading.Thread(target=feed_or_kill, daemon=True)
        feeder.start()
        try:
            while len(header := source.read(struct.calcsize(HEADER))) == struct.calcsize(HEADER):
                kind, length = struct.unpack(HEADER, header)
                if len(item := source.read(length)) < length:
                    break
                if kind == b"J":
                    answer.update(json.loads(item))
                else:
                    middle, end = 2 + item[0], 2 + item[0] + item[1]
                    yield item[2:middle], item[middle:end], item[end:]
        finally:
            child.kill()
            status = child.wait()
        feeder.join()
        if failures:
            raise failures[0]
        log.seek(0)
        answer["log"] = log.read(64 << 10).decode(errors="replace").strip()
        if answer.keys() == {"log"}:
            raise JobError(
                answer["log"] or f"{command[0]} ended with status {status} and no answer; does it call cluster::run?"
            )


class Appending(AccumulatorParam[list[Json]]):
    def zero(self, value: list[Json]) -> list[Json]:
        return []

    def addInPlace(self, value1: list[Json], value2: list[Json]) -> list[Json]:
        value1.extend(value2)
        return value1


@dataclass
class Job:
    """All that a task needs. It travels to the executors."""

    binary: str
    arguments: list[str]
    folder: str
    plan: Json
    tasks: int
    slots: int
    staging: Path
    answers: "Accumulator[list[Json]]"

    def run_task(self, stage: int, bounds: list[list[bytes]], task: int, blocks: Iterable[bytes]) -> Iterator[Any]:
        """Yields blocks or, in the last stage, the name of this attempt's file."""
        binary = SparkFiles.get(self.binary)
        # The extension says whether to compress.
        part = self.staging / f"attempt-{uuid.uuid4().hex}.{self.plan['extension']}"
        # Tasks past the last bound get no block, so any range will do for them.
        ranges = [
            (list(own[task - 1]) if 0 < task <= len(own) else [], list(own[task]) if task < len(own) else None)
            for own in bounds
        ]
        order = {
            "plan": self.plan,
            "stage": stage,
            "task": task,
            "tasks": self.tasks,
            "slots": self.slots,
            "ranges": ranges,
            "part": str(part),
        }
        answer: Json = {}
        yield from converse([binary, *self.arguments], self.folder, order, blocks, answer)
        if answer.get("failed", {}).get("retry"):
            raise JobError(answer["failed"]["message"])
        # Spark retries whatever raises, so bad input is reported on the side, and the driver stops the job.
        self.answers.add([answer])
        if stage + 1 == len(self.plan["stages"]):
            yield part.name

    def bounds(self, routing: str, blocks: "RDD[Block]") -> list[bytes]:
        """The lowest key of each task but the first. For a sort, the blocks' first keys are the sample."""
        if routing != "range":
            return [
                (BUCKETS * task // self.tasks).to_bytes(3, "big")
                for task in range(1, self.tasks if routing == "hash" else 1)
            ]
        sample = sorted(blocks.persist(StorageLevel.DISK_ONLY).map(lambda block: (block[0], len(block[2]))).collect())
        total, below = sum(size for _, size in sample), 0
        bounds: list[bytes] = []
        for key, size in sample:
            if below * self.tasks >= total * (len(bounds) + 1) and key > (bounds[-1] if bounds else b""):
                bounds.append(key)
            below += size
        return bounds

    def run(self, spark: SparkContext) -> list[str]:
        """Runs all stages, and returns the file of one attempt of each last task, in order."""
        shuffles: list[tuple[RDD[Block], list[bytes]]] = []
        for number, stage in enumerate(self.plan["stages"]):
            inputs = [shuffles[shuffle] for shuffle in stage["inputs"]]
            routed = [route(blocks, place, bounds) for place, (blocks, bounds) in enumerate(inputs)]
            sent = (
                spark.union(routed).partitionBy(self.tasks, lambda task: task).values()
                if routed
                else spark.parallelize([], self.tasks)
            )
            spark.setJobDescription(stage["name"])
            output = self.stage(number, [bounds for _, bounds in inputs], sent)
            shuffles.append((output, self.bounds(stage["routing"], output)))
        return list(map(str, output.collect()))

    def stage(self, number: int, bounds: list[list[bytes]], sent: "RDD[bytes]") -> "RDD[Any]":
        return sent.mapPartitionsWithIndex(lambda task, blocks: self.run_task(number, bounds, task, blocks))


def route(blocks: "RDD[Block]", place: int, bounds: list[bytes]) -> "RDD[tuple[int, bytes]]":
    """Addresses each block to every task whose range it touches."""

    def copies(block: Block) -> Iterator[tuple[int, bytes]]:
        first, last, content = block
        for task in range(bisect_right(bounds, first), bisect_right(bounds, last) + 1):
            yield task, struct.pack("<H", place) + content

    return blocks.flatMap(copies)


def check(answer: Json) -> None:
    if failure := answer.get("failed"):
        raise JobError(failure["message"], 2 if failure["is_wrong_call"] else 1)


def supervise(job: Job, spark: SparkContext) -> list[str]:
    """Runs the job, and stops it as soon as a task reports a failure that no retry would mend."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(job.run, spark)
        while not wait([running], timeout=0.2).done:
            if any("failed" in answer for answer in job.answers.value):
                spark.cancelAllJobs()
    for answer in job.answers.value:
        check(answer)
    if failure := running.exception():
        ours = re.findall(r"JobError: \((['\"])(.*)\1, \d\)", str(failure))
        raise JobError(ours[-1][1]) if ours else failure
    return running.result()


def mebibytes(size: str) -> int:
    number, unit = re.findall(r"(\d+)([a-z]?)", size.strip().lower())[0]
    return int(int(number) * 1024 ** ("bkmgtp".index(unit or "m") - 2))


def task_cpus(conf: SparkConf) -> Fraction:
    try:
        cpus = Fraction(conf.get("spark.task.cpus", "1"))
    except ValueError:
        cpus = Fraction(0)
    if cpus <= 0:
        raise JobError("spark.task.cpus must be a number above 0", 2)
    return cpus


def make_room(conf: SparkConf, budget: int) -> None:
    """Adds the budgets of an executor's concurrent tasks to its overhead."""
    heap = mebibytes(conf.get("spark.executor.memory", "1g"))
    factor = float(conf.get("spark.executor.memoryOverheadFactor", "0.1"))
    usual = max(int(heap * factor), mebibytes(conf.get("spark.executor.minMemoryOverhead", "384")))
    overhead = mebibytes(conf.get("spark.executor.memoryOverhead", str(usual)))

    cpus = task_cpus(conf)
    cores = int(conf.get("spark.executor.cores", str(math.ceil(cpus))))
    overhead += cores // cpus * math.ceil(budget / MIB)

    # Spark makes this a hard limit on Python's address space, which our program would inherit and could not lift.
    # As overhead, the container has the same size.
    if python := conf.get("spark.executor.pyspark.memory"):
        overhead += mebibytes(python)
        conf.set("spark.executor.pyspark.memory", "0")
    conf.set("spark.executor.memoryOverhead", f"{overhead}m")


def manifest(folder: Path) -> Json:
    """What `_SUCCESS` says of a result: who wrote it, and each of its other entries with its size."""
    entries = sorted(entry for entry in folder.iterdir() if entry.name != "_SUCCESS")
    return {"writer": "brimful", "parts": {entry.name: entry.lstat().st_size for entry in entries}}


def is_replaceable(folder: Path) -> bool:
    """Whether it is absent, empty, or a result of ours as we left it. Spark and Hadoop write a `_SUCCESS` too."""
    if not folder.exists():
        return True
    try:
        return not any(folder.iterdir()) or json.loads((folder / "_SUCCESS").read_bytes()) == manifest(folder)
    except (OSError, ValueError):
        return False


def not_replaced(output: Path) -> JobError:
    reason = "is not an earlier result of Brimful's, or has been changed since"
    return JobError(f"{output} {reason}, so it is not replaced; remove it, or choose another --output", 2)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def publish(staging: Path, attempts: list[str], extension: str, output: Path) -> None:
    """Gathers the parts in a folder of their own, which then takes the output's place whole."""
    (result := staging / "result").mkdir()
    for number, attempt in enumerate(attempts):
        (staging / attempt).rename(result / f"part-{number:05}.{extension}")
    (result / "_SUCCESS").write_text(json.dumps(manifest(result)))
    if not output.exists():
        result.rename(output)
        return

    # What is replaced may be the only copy of the input.
    for path in (*result.iterdir(), result):
        sync(path)
    # It is set aside beside the staging folder, so that no failure from here on can delete it.
    older = output.rename(staging.with_name(f"{staging.name}.older"))
    try:
        # Checked only now, when nothing more can be added to it by its name.
        if not is_replaceable(older):
            raise not_replaced(output)
        result.rename(output)
    except BaseException:
        older.rename(output)
        raise
    shutil.rmtree(older)


def launch(binary: Path, arguments: list[str], tasks: int | None) -> None:
    answer: Json = {}
    list(converse([str(binary), *arguments], os.getcwd(), None, [], answer))
    check(answer)
    plan = answer["planned"]
    output = Path(plan["output"]).resolve()
    if not is_replaceable(output):
        raise not_replaced(output)

    SparkContext._ensure_initialized()  # Only then does a SparkConf hold spark-submit's settings.
    conf = SparkConf().setIfMissing("spark.app.name", "brimful")
    make_room(conf, plan["budget"])
    (staging := output.with_name(f".{output.name}.{uuid.uuid4().hex}")).mkdir()
    try:
        with SparkContext(conf=conf) as spark:
            spark.addFile(str(binary))
            by_size = plan["input_bytes"] // BYTES_PER_TASK + 1 if plan["input_bytes"] < 1 << 62 else 0
            tasks = min(tasks or max(2 * spark.defaultParallelism, by_size), MOST_TASKS)
            answers = spark.accumulator([], Appending())
            job = Job(
                binary.name,
                arguments,
                os.getcwd(),
                plan,
                tasks,
                math.ceil(task_cpus(conf)),
                staging,
                answers,
            )
            publish(staging, supervise(job, spark), plan["extension"], output)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    for note in list(dict.fromkeys(line for it in [answer, *answers.value] for line in it["log"].splitlines()))[:20]:
        print(note, file=sys.stderr)
    peak = max(it["done"]["peak_rss"] for it in answers.value)
    print(
        f"brimful: wrote {tasks} parts to {output}; "
        f"the largest task peaked at {peak / MIB:.1f} of {plan['budget'] / MIB:.0f} MiB, "
        f"and the executors' overhead was {conf.get('spark.executor.memoryOverhead')}",
        file=sys.stderr,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--binary", type=Path, required=True, help="brimful, or a program that calls brimful::cluster::run"
    )
    parser.add_argument(
        "--partitions", type=int, help="tasks in each stage (default: by the cores and the input's size)"
    )
    parser.add_argument("arguments", nargs="*", help="the program's own, after --")
    args = parser.parse_args()
    if args.partitions is not None and args.partitions < 1:
        parser.error("--partitions must be 1 or more")
    try:
        launch(args.binary.resolve(), args.arguments, args.partitions)
    except JobError as error:
        print(f"brimful: {error.args[0].removeprefix('brimful: ')}", file=sys.stderr)
        return int(error.args[1])
    except OSError as error:
        print(f"brimful: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
