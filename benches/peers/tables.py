"""Seeded inputs that DuckDB makes from a query, and TPC-H's tables and queries."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
from jobs import TPCH_TABLES

# The table of db-benchmark's groupings.
GROUPS = """SELECT printf('id%03d', draw(i, 1, 100)) AS id1, printf('id%03d', draw(i, 2, 100)) AS id2,
    printf('id%010d', draw(i, 3, scaled(1e5))) AS id3, draw(i, 4, 100) AS id4, draw(i, 5, 100) AS id5,
    draw(i, 6, scaled(1e5)) AS id6, draw(i, 7, 5) AS v1, draw(i, 8, 15) AS v2, draw(i, 9, 100000000) / 1e6 AS v3"""
LOGS = """SELECT i AS id, TIMESTAMP '2024-01-01' + to_seconds(draw(i, 1, 31000000)) AS seen,
    [200, 200, 200, 301, 404, 500][draw(i, 2, 6)] AS status,
    'https://site.test/catalogue/' || noise(skewed(i, 3, 100000), 2) || '?session=' || noise(i, 1) AS url,
    'Browser/5.0 (Linux, x86_64) Engine/537 (like others, and so on) ' || noise(skewed(i, 4, 20000), 2) AS agent,
    'failed: "' || left(noise(i, 4) || ' ' || noise(-i, 4), 100 + draw(i, 5, 157)) || '"' AS message"""
SPARSE = "SELECT i AS id, 's' || draw(i, 99, 1000) AS shop, " + ", ".join(
    f"CASE WHEN i = 0 OR draw(i, {n}, 10) = 1 THEN draw(i, {100 + n}, 1000000) / 100 END AS c{n}" for n in range(1, 61)
)
NESTED = """SELECT i AS id, {'name': left(noise(i, 1), 12), 'country': 'c' || skewed(i, 1, 200),
        'address': {'city': 'city' || draw(i, 2, 5000), 'zip': draw(i, 3, 99999)}} AS buyer,
    ['t' || skewed(i, 10 + n, 1000) FOR n IN range(draw(i, 4, 4))] AS tags,
    [{'sku': draw(i, 20 + n, 100000), 'qty': draw(i, 30 + n, 9)} FOR n IN range(draw(i, 5, 4))] AS items,
    draw(i, 6, 100000) / 100 AS total"""
WIDE = "SELECT i AS id, " + ", ".join(f"draw(i, {n}, {10 ** (2 + n % 7)}) AS c{n}" for n in range(300))
CLICKS = """SELECT i AS click, skewed(i, 1, scaled(2e6)) AS visitor, '/pages/' || draw(i, 2, 5000) AS page,
    ['phone', 'tablet', 'desktop'][draw(i, 3, 3)] AS device, draw(i, 4, 100000) / 100 AS amount"""
VISITORS = "SELECT i + 1 AS id, 'c' || draw(i, 1, 200) AS country"
MONTH = "year(l_shipdate) * 100 + month(l_shipdate)"

# Each file's query, its rows at scale 1, and its options.
QUERIES = {
    "groups.csv": (GROUPS, 10e6, "FORMAT csv"),
    "groups.parquet": (GROUPS, 10e6, "FORMAT parquet"),
    "groups.csv.gz": (GROUPS, 4e6, "FORMAT csv, COMPRESSION gzip"),
    "groups.jsonl": (GROUPS, 4e6, "FORMAT json"),
    "logs.csv": (LOGS, 2e6, "FORMAT csv"),
    "sparse.csv": (SPARSE, 8e6, "FORMAT csv"),
    "nested.jsonl": (NESTED, 4.5e6, "FORMAT json"),
    "wide.csv": (WIDE, 0.55e6, "FORMAT csv"),
    "wide.parquet": (WIDE, 0.55e6, "FORMAT parquet, COMPRESSION zstd"),
    "clicks.parquet": (CLICKS, 25e6, "FORMAT parquet, COMPRESSION zstd"),
    "visitors.parquet": (VISITORS, 2e6, "FORMAT parquet, COMPRESSION zstd"),
    "parts": (CLICKS, 25e6, "FORMAT csv, FILE_SIZE_BYTES '256KB'"),
}

READ_TPCH_QUERIES = """
import duckdb, pathlib, sys
db = duckdb.connect()
db.load_extension(str(next(pathlib.Path(sys.argv[1]).rglob("tpch.duckdb_extension"))))
for number, text in db.sql("FROM tpch_queries()").fetchall():
    pathlib.Path(sys.argv[2], f"q{number:02}.sql").write_text(text.strip().rstrip(";"))
"""


def fetch_queries(path: Path) -> None:
    """They are in an extension of DuckDB, which PyPI has for an older version than the one that races."""
    with tempfile.TemporaryDirectory() as packages:
        wheels = ["duckdb==1.5.5", "duckdb-extension-tpch==1.5.5"]
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", packages, *wheels], check=True)
        path.mkdir()
        reader = [sys.executable, "-c", READ_TPCH_QUERIES, packages, str(path)]
        subprocess.run(reader, env={"PYTHONPATH": packages}, check=True)


def generate_tpch(name: str, path: Path, scale: float) -> None:
    table, extension = name.split(".")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([generator, extension, "-s", str(scale), "--tables", table, "-o", folder], check=True)
        shutil.move(Path(folder, name), path)


def write(name: str, path: Path, seed: int, scale: float) -> None:
    """Writes the input with this name at `path`, which is one folder below the other inputs."""
    if name == "queries":
        return fetch_queries(path)
    if name.split(".")[0] in TPCH_TABLES:
        return generate_tpch(name, path, scale)
    db = duckdb.connect()
    db.execute(f"""SET enable_progress_bar = false;
        CREATE MACRO scaled(n) AS greatest(3, n * {scale})::BIGINT;
        CREATE MACRO draw(i, salt, n) AS (1 + hash(hash(i) // 2 + salt * 8191 + {seed} * 131071) % n)::INTEGER;
        CREATE MACRO skewed(i, salt, n) AS power(n, draw(i, salt, 1000000000) / 1e9)::INTEGER;
        CREATE MACRO noise(i, times) AS left(sha256(i::VARCHAR) || sha256((i + {seed})::VARCHAR), 32 * times)""")
    if name == "by_month":
        query = f"SELECT *, {MONTH} AS month FROM '{path.parent.with_name('lineitem.parquet')}'"
        options = "FORMAT parquet, PARTITION_BY month"
    elif name == "months.csv":
        query = (
            "SELECT y * 100 + n AS m, y * 10 + (n + 2) // 3 AS quarter FROM range(1992, 1999) a(y), range(1, 13) b(n)"
        )
        options = "FORMAT csv"
    else:
        columns, rows, options = QUERIES[name]
        query = f"{columns} FROM range({max(3, int(rows * scale))}) t(i)"
    db.execute(f"COPY ({query}) TO '{path}' ({options})")
