import gc
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import brimful
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

TOTALS = "SELECT k, sum(v)::BIGINT AS total FROM t GROUP BY k ORDER BY k"
ROWS = {"k": ["a", "b", "a"], "v": [1, 2, 3]}
EXPECTED = {"k": ["a", "b"], "total": [4, 2]}
ENDLESS = "SELECT * FROM range(1000000000000)"
SILENT = "SELECT max(range % 7) FROM range(1000000000000)"


def children(pid=None):
    lists = Path(f"/proc/{pid or os.getpid()}/task").glob("*/children")
    return [child for tasks in lists for child in tasks.read_text().split()]


@pytest.fixture(autouse=True)
def no_child_is_left():
    yield
    gc.collect()
    assert children() == []


@pytest.fixture
def csv(tmp_path):
    path = tmp_path / "it's $(a) file; -x.csv"
    path.write_text("k,v\na,1\nb,2\na,3\n")
    return path


def test_every_library_reads_a_result(csv):
    result = brimful.sql(TOTALS, tables={"t": csv}, memory="128m")
    assert pl.DataFrame(result).to_dict(as_series=False) == EXPECTED
    assert pa.table(result).to_pydict() == EXPECTED
    assert pd.DataFrame.from_arrow(result).to_dict("list") == EXPECTED
    assert [batch.to_pydict() for batch in result] == [EXPECTED]


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame, pa.table])
def test_every_library_gives_a_table(frame):
    assert pa.table(brimful.sql(TOTALS, {"t": frame(ROWS), "unused": frame(ROWS)})).to_pydict() == EXPECTED


def test_a_result_and_a_list_of_paths_are_tables(csv):
    inner = brimful.sql("SELECT * FROM t", {"t": [csv, str(csv)]})
    assert pa.table(brimful.sql(TOTALS, {"t": inner})).to_pydict() == {"k": ["a", "b"], "total": [8, 4]}


def test_a_frame_in_one_piece_may_be_larger_than_the_budget():
    frame = pl.select(n=pl.int_range(1_000_000)).with_columns(text=pl.col("n").cast(str).str.pad_start(100))
    frame = frame.with_columns(kind=(pl.col("n") % 3).cast(str).cast(pl.Categorical), parts=pl.concat_list("text"))
    query = "SELECT count(text) AS n, count(DISTINCT kind) AS kinds, count(parts) AS lists FROM t"
    result = brimful.sql(query, {"t": frame.rechunk()}, memory="96m")
    assert pl.DataFrame(result).rows() == [(1_000_000, 3, 1_000_000)]


def test_a_result_is_written_without_python(csv, tmp_path):
    result = brimful.sql(f"-- a comment\n{TOTALS}", {"t": csv})
    result.write(tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").to_dict(as_series=False) == EXPECTED
    result.write(tmp_path / "out", format="parquet", partition_by=["k"])
    assert pl.read_parquet(tmp_path / "out").select("k", "total").to_dict(as_series=False) == EXPECTED


def test_errors_have_the_commands_message(csv):
    with pytest.raises(brimful.QueryError, match="nope"):
        pa.table(brimful.sql("SELECT nope FROM t", {"t": csv}))
    with pytest.raises(brimful.JobError, match="missing.csv"):
        brimful.sql("SELECT * FROM 'missing.csv'").write(os.devnull)


def test_a_late_error_is_no_short_result():
    late = brimful.sql("SELECT CAST(CASE WHEN range < 3000000 THEN '1' ELSE 'x' END AS INT) FROM range(3000001)")
    with pytest.raises(brimful.Error, match="'x'"):
        late.reader().read_all()
    with pytest.raises(Exception, match="'x'"):
        pl.DataFrame(late)


def test_a_table_that_fails_is_no_short_table():
    def failing():
        yield pa.record_batch(ROWS)
        raise ValueError("the source broke")

    table = pa.RecordBatchReader.from_batches(pa.table(ROWS).schema, failing())
    with pytest.raises(brimful.JobError, match="the source broke"):
        pa.table(brimful.sql(TOTALS, {"t": table}))


def test_notes_are_warnings(tmp_path):
    (tmp_path / "t.csv").write_text("Sales\nk,v\na,1\n")
    with pytest.warns(UserWarning, match="skipped a title"):
        brimful.sql("SELECT * FROM t", {"t": tmp_path / "t.csv"}).reader().read_all()


@pytest.mark.parametrize("read", [0, 1])
def test_dropping_a_reader_ends_the_child(read):
    reader = brimful.sql(ENDLESS, memory="128m").reader()
    for _ in range(read):
        reader.read_next_batch()
    assert len(children()) == 1
    del reader
    assert children() == []


@pytest.mark.parametrize("use", ["reader()", "write('/dev/null')"])
def test_an_interrupt_ends_the_child(use):
    program = f"import brimful, sys\ntry: brimful.sql({SILENT!r}).{use}\nexcept KeyboardInterrupt: print(); input()"
    with subprocess.Popen([sys.executable, "-uc", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        while not children(host.pid):
            time.sleep(0.05)
        time.sleep(0.3)
        host.send_signal(signal.SIGINT)
        assert host.stdout.readline() == b"\n"
        assert children(host.pid) == []
        host.communicate(b"\n")


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("SELECT sum(A) FROM t", [3]),
        ("SELECT count(*) FROM t", [2]),
        ("SELECT max(a_1) FROM t", [4]),
        ("SELECT * FROM t LIMIT 1", [1, 3, "x"]),
        ("SELECT max(z) FROM t AS u(x, y, z)", ["y"]),
        ("SELECT count(*) FROM t NATURAL JOIN t AS u", [2]),
    ],
)
def test_a_query_gets_the_columns_that_it_reads(query, row):
    table = pa.Table.from_arrays([[1, 2], [3, 4], ["x", "y"]], names=["a", "a", "b"])
    result = brimful.sql(query, {"t": table}, memory="64m").reader().read_all()
    assert [column[0].as_py() for column in result.columns] == row


def test_the_other_columns_are_not_sent():
    unreadable = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])
    table = pa.table({"a": [1], "b": unreadable})
    assert brimful.sql("SELECT a FROM t", {"t": table}, memory="64m").reader().read_all().to_pylist() == [{"a": 1}]
