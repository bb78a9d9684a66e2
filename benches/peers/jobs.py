"""The jobs of the race, each as a call of the command and as SQL. In the SQL, a path in braces is a table."""

import re
from dataclasses import dataclass
from pathlib import Path

TABLE = re.compile(r"\{(.+?)\}")
TPCH_TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")


@dataclass(frozen=True)
class Job:
    call: str | None
    """The arguments of the command, unless only SQL can do it."""
    sql: str
    output: str = "csv"
    is_ordered: bool = False
    piped: str | None = None
    """The input that comes through a pipe."""
    names: tuple[str, ...] = ()
    """The tables that the SQL calls by a name, each of which is a Parquet file."""

    def inputs(self) -> set[str]:
        return {*TABLE.findall(self.sql), *(f"{name}.parquet" for name in self.names)}


def group(path: str, keys: str, aggregates: dict[str, str], test: tuple[str, str] | None = None) -> Job:
    """`aggregates` and `test` pair the command's words with SQL's."""
    option, clause = (f"--where '{test[0]}'", f"WHERE {test[1]}") if test else ("", "")
    call = f"group-by {path} {option} --by {keys} --agg {','.join(aggregates)} --unordered"
    measures = ", ".join(f"{sql} AS m{number}" for number, sql in enumerate(aggregates.values()))
    return Job(call, f"SELECT {keys}, {measures} FROM {{{path}}} {clause} GROUP BY {keys}")


def convert(path: str, output: str) -> Job:
    return Job(f"convert {path}", f"SELECT * FROM {{{path}}}", output)


def sort(path: str, keys: str, output: str) -> Job:
    order = keys.replace(":desc", " DESC")
    return Job(f"sort {path} --by {keys}", f"SELECT * FROM {{{path}}} ORDER BY {order}", output, is_ordered=True)


def join(left: str, right: str, on: str, columns: str, output: str = "csv", test: str | None = None) -> Job:
    option, clause = (f'--where "{test}"', f"WHERE {test}") if test else ("", "")
    condition = "l.{} = r.{}".format(*on.split("="))
    return Job(
        f"join {left} {right} --on {on} {option} --select {columns}",
        f"SELECT {columns} FROM {{{left}}} l JOIN {{{right}}} r ON {condition} {clause}",
        output,
    )


def top_per(path: str, key: str, value: str, count: int) -> Job:
    ranked = f"SELECT {key}, {value}, row_number() OVER (PARTITION BY {key} ORDER BY {value} DESC) AS n FROM {{{path}}}"
    return Job(
        f"sort {path} --by {value}:desc --top {count} --per {key} --select {key},{value}",
        f"SELECT {key}, {value} FROM ({ranked}) t WHERE n <= {count}",
    )


COUNT = {"count": "count(*)"}
TOTALS = COUNT | {"sum:qty": "sum(qty)", "sum:price": "sum(price)"}
CORE = {
    "word-count": Job(
        "word-count words.txt",
        "SELECT word, count(*) AS count FROM {words.txt} GROUP BY word ORDER BY count DESC, word",
        is_ordered=True,
    ),
    "group-few": group("events.csv", "region", TOTALS),
    "group-many": group("events.csv", "account", TOTALS),
    "sort-lines": Job("sort lines.txt", "SELECT line FROM {lines.txt} ORDER BY line", "txt", is_ordered=True),
    "sort-csv": sort("events.csv", "region,price:desc,id", "csv"),
    "join": Job(
        "join events.csv accounts.csv --on account",
        "SELECT id, e.account AS account, region, qty, price, note, name, country"
        " FROM {events.csv} e JOIN {accounts.csv} a ON e.account = a.account",
    ),
}

SUM = {"sum:v1": "sum(v1)"}
SUM_AND_MEAN = SUM | {"mean:v3": "avg(v3)"}
TEXT = {
    "few-keys": group("groups.csv", "id1", SUM),
    "two-keys": group("groups.csv", "id1,id2", SUM),
    "many-keys": group("groups.csv", "id3", SUM_AND_MEAN),
    "unique-keys": group("groups.csv", "id1,id2,id3,id4,id5,id6", {"sum:v3": "sum(v3)"} | COUNT),
    "median": group("groups.csv", "id4,id5", {"median:v3": "median(v3)", "stddev:v3": "stddev_samp(v3)"}),
    "min-max": group("groups.csv", "id3", {"max:v1": "max(v1)", "min:v2": "min(v2)"}),
    "count-distinct": group("groups.csv", "id1", {"count-distinct:id6": "count(DISTINCT id6)"}),
    "gzip": group("groups.csv.gz", "id1", SUM),
    "json": group("groups.jsonl", "id3", SUM_AND_MEAN),
    "top-per-key": top_per("groups.csv", "id6", "v3", 2),
    "top-ten": Job(
        "sort groups.csv --by v3:desc,id3 --top 10",
        "SELECT * FROM {groups.csv} ORDER BY v3 DESC, id3 LIMIT 10",
        is_ordered=True,
    ),
    "filter": Job("convert groups.csv --where v3>99", "SELECT * FROM {groups.csv} WHERE v3 > 99"),
    "to-parquet": convert("groups.csv", "parquet"),
}

ITEMS = "lineitem.parquet"
PARQUET = {
    "pq-count": Job(f"group-by {ITEMS}", f"SELECT count(*) AS n FROM {{{ITEMS}}}"),
    "pq-few-keys": group("groups.parquet", "id1", SUM),
    "pq-many-keys": group("groups.parquet", "id3", SUM_AND_MEAN),
    "pq-summary": group(
        ITEMS,
        "l_returnflag,l_linestatus",
        {f"{name}:l_{column}": f"{name}(l_{column})" for name, column in [("sum", "quantity"), ("max", "discount")]}
        | {"sum:l_extendedprice": "sum(l_extendedprice)"}
        | COUNT,
        ("l_shipdate<=1998-09-02", "l_shipdate <= CAST('1998-09-02' AS DATE)"),
    ),
    "pq-sort": sort(ITEMS, "l_shipdate,l_orderkey,l_linenumber", "parquet"),
    "pq-to-csv": convert(ITEMS, "csv"),
}

ORDERS = (ITEMS, "orders.parquet", "l_orderkey=o_orderkey")
JOINS = {
    "join-small": join("lineitem.csv", "supplier.csv", "l_suppkey=s_suppkey", "l_orderkey,s_name"),
    "join-large": join(*ORDERS, "l_orderkey,l_tax,o_orderdate,o_custkey", "parquet"),
    "join-selective": join(*ORDERS, "l_orderkey,l_tax,o_custkey", test="o_totalprice>400000"),
    "prune-groups": Job(f"convert {ITEMS} --where l_orderkey=35", f"SELECT * FROM {{{ITEMS}}} WHERE l_orderkey = 35"),
    "prune-folders": group("by_month", "l_shipmode", {"sum:l_quantity": "sum(l_quantity)"}, ("month=199503",) * 2),
    "prune-by-join": join("by_month", "months.csv", "month=m", "l_orderkey,l_tax", test="quarter=19951"),
}

AMOUNT = {"sum:amount": "sum(amount)"}
EVERYDAY = {
    "long-sort": sort("logs.csv", "url,id", "csv"),
    "long-keys": group("logs.csv", "agent", COUNT),
    "long-like": Job(
        "convert logs.csv --where 'message like %abc1%'", "SELECT * FROM {logs.csv} WHERE message LIKE '%abc1%'"
    ),
    "long-to-parquet": convert("logs.csv", "parquet"),
    "by-time": group("logs.csv", "status", COUNT, ("seen>=2024-07-01", "seen >= TIMESTAMP '2024-07-01'")),
    "nulls-group": group("sparse.csv", "shop", {"mean:c1": "avg(c1)", "count:c2": "count(c2)", "max:c3": "max(c3)"}),
    "nulls-to-parquet": convert("sparse.csv", "parquet"),
    "nested-group": Job(
        "group-by nested.jsonl --by buyer.country --agg sum:total --unordered",
        "SELECT buyer.country AS country, sum(total) AS total FROM {nested.jsonl} GROUP BY 1",
    ),
    "nested-select": Job(
        "convert nested.jsonl --select id,buyer.name,buyer.address.city",
        "SELECT id, buyer.name AS name, buyer.address.city AS city FROM {nested.jsonl}",
    ),
    "nested-unnest": Job(
        None, "SELECT tag, count(*) AS n FROM (SELECT unnest(tags) AS tag FROM {nested.jsonl}) GROUP BY 1"
    ),
    "wide-group": group("wide.csv", "c0", {"sum:c150": "sum(c150)", "mean:c299": "avg(c299)"}),
    "wide-sort": sort("wide.parquet", "c7,id", "parquet"),
    "zstd-group": group("clicks.parquet", "page", COUNT | AMOUNT),
    "zstd-distinct": group("clicks.parquet", "device", {"count-distinct:visitor": "count(DISTINCT visitor)"}),
    "skew-join": join("clicks.parquet", "visitors.parquet", "visitor=id", "amount,country", "parquet"),
    "skew-median": group("clicks.parquet", "visitor", {"median:amount": "median(amount)"}),
    "many-files": group("parts", "device", COUNT | AMOUNT),
    "window-top": top_per("clicks.parquet", "visitor", "amount", 3),
    "window-running": Job(
        None,
        "SELECT device, max(so_far) AS most FROM (SELECT device, sum(amount) OVER"
        " (PARTITION BY page ORDER BY click) AS so_far FROM {clicks.parquet}) GROUP BY 1",
    ),
    "pipe": Job(
        "group-by --format csv --by status --agg count --unordered",
        "SELECT status, count(*) AS n FROM {logs.csv} GROUP BY 1",
        piped="logs.csv",
    ),
}

SUITES = {
    "core": list(CORE),
    "text": list(TEXT),
    "parquet": list(PARQUET),
    "joins": list(JOINS),
    "tpch": [f"q{number:02}" for number in range(1, 23)],
    "everyday": list(EVERYDAY),
}
JOBS = CORE | TEXT | PARQUET | JOINS | EVERYDAY


def find(name: str, folder: Path) -> Job:
    """TPC-H's queries are among the inputs, in `folder`."""
    return JOBS.get(name) or Job(None, (folder / "queries" / f"{name}.sql").read_text(), names=TPCH_TABLES)
