"""What the command writes, other programs read, and the other way round."""

import datetime
import decimal
import subprocess

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

VALUES = ["../up", "a b+c", "50%", "x=y", "é東", "NULL", "a:b?", None]
TYPED = pa.table(
    {
        "small": pa.array([-128, None], pa.int8()),
        "large": pa.array([2**64 - 1, 0], pa.uint64()),
        "money": pa.array([decimal.Decimal("1.50"), None], pa.decimal128(12, 2)),
        "instant": pa.array([1, None], pa.timestamp("ns", "Europe/Paris")),
        "span": pa.array([5, -5], pa.duration("ms")),
        "day": [datetime.date(2024, 1, 31), None],
        "text": pa.array(["", None], pa.large_string()),
        "bytes": [b"\xff\0", None],
        "list": [["a", None], None],
        "struct": [{"x": 1.5}, None],
        "map": pa.array([[(1, "a")], None], pa.map_(pa.int32(), pa.string())),
        "nothing": [None, None],
    }
)


def brimful(*arguments, **options):
    return subprocess.run(["brimful", *map(str, arguments)], check=True, capture_output=True, **options).stdout


def stream(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_arrow_types_survive_a_sort(compression, tmp_path):
    piped = brimful("sort", "--by", "small", input=stream(TYPED, compression=compression))
    assert pa.ipc.open_stream(piped).read_all().equals(TYPED)
    brimful("convert", "-o", tmp_path / "t.arrow", input=piped)
    assert pa.ipc.open_file(tmp_path / "t.arrow").read_all().equals(TYPED)


@pytest.mark.parametrize("deltas", [False, True])
def test_dictionaries_may_change_along_a_stream(deltas):
    words = pa.chunked_array([pa.array(part).dictionary_encode() for part in [["a", "a"], ["a", "b"], ["c"]]])
    piped = stream(pa.table({"word": words}), emit_dictionary_deltas=deltas)
    assert brimful("convert", "--to", "csv", input=piped).split() == b"word a a a b c".split()


def test_polars_reads_and_writes_both_forms(tmp_path):
    frame = pl.DataFrame({"n": [1, None], "text": ["more than twelve bytes", None], "list": [["a"], []]})
    frame.write_ipc(tmp_path / "t.feather")
    frame.write_ipc_stream(tmp_path / "t.arrows")
    brimful("convert", tmp_path / "t.arrows", "-o", tmp_path / "back.arrow")
    assert pl.read_ipc(tmp_path / "back.arrow").equals(frame)
    assert pl.read_ipc_stream(brimful("convert", tmp_path / "t.feather")).equals(frame)


def test_a_batch_that_cannot_fit_is_refused_with_a_budget():
    with pytest.raises(subprocess.CalledProcessError) as failure:
        brimful(
            "convert",
            "-m",
            "32m",
            "--to",
            "csv",
            input=stream(pa.table({"n": pa.repeat(1, 5_000_000)}), compression="zstd"),
        )
    assert b"a record batch of standard input" in failure.value.stderr


def test_partitioned_folders_read_back(tmp_path):
    table = pa.table({"id": range(len(VALUES)), "k": VALUES})
    out = tmp_path / "out"
    brimful("convert", "--partition-by", "k", "--to", "parquet", "-o", out, input=stream(table))
    assert [k for (k,) in duckdb.sql(f"SELECT k FROM '{out}/*/*.parquet' ORDER BY id").fetchall()] == VALUES
    assert pl.read_parquet(out).sort("id")["k"].to_list() == VALUES
    assert pyarrow.dataset.dataset(out, partitioning="hive").to_table().sort_by("id")["k"].to_pylist() == VALUES
