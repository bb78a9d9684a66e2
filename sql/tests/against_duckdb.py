"""Runs seeded random queries on Brimful and on DuckDB, and prints those whose rows differ.

Usage: against_duckdb.py PROGRAM FIRST_SEED END_SEED
"""

import math
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

ROWS = {"a": 300, "b": 40, "c": 9000}
NUMBERS = ["i", "j", "d", "f"]


def make_tables(folder):
    """Writes the tables, with nulls in every column but the unique `id`."""
    db = duckdb.connect()
    for name, rows in ROWS.items():

        def value(salt, expression, name=name):
            number = f"(hash(range, '{name}{salt}') % 1000)::BIGINT"
            return f"CASE WHEN hash(range, '{salt}{name}') % 7 > 0 THEN {expression.replace('#', number)} END"

        db.sql(
            f"""CREATE TABLE {name} AS SELECT range AS id, {value(1, "# % 9 - 3")} AS i,
            {value(2, f"(range * 60 // {rows} + # % 3)::INTEGER")} AS j, {value(3, "(# % 40 / 4)::DECIMAL(9, 2)")} AS d,
            {value(4, "# % 64 / 8 - 2")} AS f,
            {value(5, "repeat(['a', 'B', 'é', '7'][# % 4 + 1], # % 3 * 8 + 1)")} AS s,
            {value(6, "DATE '2024-02-20' + (# % 20)::INTEGER")} AS t FROM range({rows});
            COPY {name} TO '{folder}/{name}.parquet' (ROW_GROUP_SIZE 2048)"""
        )
    return db


class Queries:
    """Every query has the columns of a table, so that any can stand for one."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.aliases = 0

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def alias(self):
        self.aliases += 1
        return f"t{self.aliases}"

    def number(self, tables):
        def column():
            return f"{self.pick(*tables)}.{self.pick(*NUMBERS)}"

        return self.pick(
            column,
            column,
            column,
            lambda: f"({column()} {self.pick('+', '-', '*')} {self.pick(column, '2', '0.5')})",
            lambda: f"coalesce({column()}, 1)",
            lambda: f"CASE WHEN {column()} > 1 THEN {column()} END",
        )

    def test(self, tables, depth):
        table, order = self.pick(*tables), self.pick("=", "<", "<=", ">", ">=", "<>")
        negation = self.pick("", "NOT ")
        tests = [
            lambda: f"{self.number(tables)} {order} {self.pick('0', '2', '1.5', '30')}",
            lambda: f"{self.number(tables)} {order} {self.number(tables)}",
            lambda: f"{table}.s {order} {self.pick(*map(repr, ['a', 'B', 'aaaaaaaaaaaaaaaaa']))}",
            lambda: f"{table}.t {order} DATE '2024-03-01'",
            lambda: f"{table}.{self.pick('i', 'j')} {negation}IN (1, 2, 5, 40)",
            lambda: f"{table}.{self.pick('i', 's', 'f')} IS {negation}NULL",
            lambda: f"({self.test(tables, depth)} {self.pick('AND', 'OR')} {self.test(tables, 0)})",
        ]
        if depth:
            inner, key = self.alias(), self.pick("i", "j", "s", "d")
            rows = f"FROM b {inner} WHERE {self.test([inner], 0)}"
            link = self.pick("", f" AND {inner}.j = {table}.j", f" AND {inner}.i {order} {table}.i")
            tests += [
                f"{table}.{key} {negation}IN (SELECT {inner}.{key} {rows}{link})",
                f"{negation}EXISTS (SELECT 1 {rows} AND {inner}.{key} = {table}.{key}{link})",
                f"{table}.i {order} (SELECT {self.pick('max', 'count', 'sum')}({inner}.i) {rows}{link})",
            ]
        return self.pick(*tests)

    def table(self, depth):
        return f"({self.query(depth - 1)})" if depth and self.random.random() < 0.6 else self.pick("a", "b", "c")

    def window(self, table):
        keys = self.pick("", f"PARTITION BY {table}.s ", f"PARTITION BY {table}.i, {table}.t ")
        order = f"ORDER BY {table}.{self.pick('j', 'd')} {self.pick('', 'DESC', 'NULLS FIRST')}"
        start = self.pick("UNBOUNDED PRECEDING", "2 PRECEDING", "CURRENT ROW")
        end = self.pick("UNBOUNDED FOLLOWING", "1 FOLLOWING", "CURRENT ROW")
        total = ", ".join(f"{table}.{column}" for column in ["id", "i", "j", "d", "f", "s", "t"])
        aggregate = f"{self.pick('sum', 'min', 'max', 'count')}({table}.i)"
        return self.pick(
            f"{aggregate} OVER ({keys}{order} RANGE BETWEEN {start} AND {end})",
            f"{aggregate} OVER ({keys}{order}, {total} ROWS BETWEEN {start} AND {end})",
            f"{self.pick('rank()', 'dense_rank()')} OVER ({keys}{order})",
            f"{self.pick('lag', 'lead')}({table}.i, 2) OVER ({keys}{order}, {total})",
        )

    def query(self, depth):
        x, y = self.alias(), self.alias()
        rest = f"{x}.j, {x}.d, {x}.f, {x}.s, {x}.t"
        source = f"FROM {self.table(depth)} {x}"
        kind = self.pick("filter", "join", "join", "group", "window", "set", "top")
        if kind == "join":
            key = self.pick("id", "j", "id", "d")
            equal = f"{x}.{key} {self.pick('=', '=', 'IS NOT DISTINCT FROM')} {y}.{key}"
            more = self.pick("", f" AND {self.test([x, y], 0)}", f" AND {x}.s = {y}.s")
            other = self.table(depth) if key == "id" else "b"
            join = f"{self.pick('', '', 'LEFT', 'RIGHT', 'FULL')} JOIN {other} {y} ON {equal}{more}"
            where = self.pick("", f" WHERE {self.test([x, y], depth)}")
            return f"SELECT {x}.id, {y}.i, {x}.j, {y}.d, {x}.f, {y}.s, {x}.t {source} {join}{where}"
        if kind == "group":
            distinct = self.pick("", "DISTINCT ")
            return (
                f"SELECT count({distinct}{x}.f) AS id, {x}.i, max({x}.j) FILTER (WHERE {self.test([x], 0)}) AS j, "
                f"sum({self.pick('', 'DISTINCT ')}{x}.d) AS d, median({x}.f) AS f, {x}.s, min({x}.t) AS t {source} "
                f"GROUP BY {self.pick('', '', 'ROLLUP', 'CUBE')}({x}.i, {x}.s)"
            ).replace(f"BY ({x}.i, {x}.s)", f"BY {x}.i, {x}.s")
        if kind == "window":
            return f"SELECT {x}.id, CAST({self.window(x)} AS BIGINT) AS i, {rest} {source}"
        plain = f"SELECT {x}.id, {x}.i, {rest} {source} WHERE {self.test([x], depth)}"
        if kind == "set":
            operator = f"{self.pick('UNION', 'INTERSECT', 'EXCEPT')} {self.pick('', 'ALL')}"
            return f"({plain}) {operator} (SELECT * FROM {self.table(depth)} {y})"
        if kind == "top":
            return (
                f"{plain} ORDER BY {self.pick('6', '5 DESC', '2 NULLS FIRST')}, 1, 2, 3, 4, 5, 6, 7 LIMIT 50 OFFSET 2"
            )
        return plain


def rows_of(relation):
    def cell(value):
        return (0, 0) if value is None else (1, float(value)) if hasattr(value, "real") else (2, str(value))

    return sorted([cell(value) for value in row] for row in relation.fetchall())


def agree(ours, theirs):
    def is_close(a, b):
        return a == b or a[0] == b[0] == 1 and math.isclose(a[1], b[1], rel_tol=1e-12)

    cells = (pair for rows in zip(ours, theirs, strict=True) for pair in zip(*rows, strict=True))
    return len(ours) == len(theirs) and all(is_close(a, b) for a, b in cells)


def main(program, first, end):
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        db = make_tables(folder)
        result = Path(folder) / "result.parquet"
        tables = [word for name in ROWS for word in ("--table", f"{name}={folder}/{name}.parquet")]
        for seed in range(first, end):
            query = Queries(seed).query(2)
            try:
                expected = rows_of(db.sql(query))
            except duckdb.NotImplementedException:
                continue
            line = [program, query, *tables, "--memory", "64m", "--output", result]
            done = subprocess.run(line, capture_output=True, text=True, check=False)
            if done.returncode or not agree(rows_of(db.read_parquet(str(result))), expected):
                failures += 1
                print(f"seed {seed}: {done.stderr[:300].strip() or 'other rows'}\n  {query}", flush=True)
    print(f"{failures} of {end - first} failed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
