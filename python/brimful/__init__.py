"""SQL on files and data frames of any size, inside a memory budget.

A query runs in a child process, so its budget holds whatever this process allocates.

>>> import brimful
>>> brimful.sql("SELECT 6 * 7 AS answer", memory="64m").reader().read_all().to_pylist()
[{'answer': 42}]
"""

from ._job import ArrowStream, Error, JobError, QueryError
from ._result import Result, sql

__all__ = ["ArrowStream", "Error", "JobError", "QueryError", "Result", "sql"]
