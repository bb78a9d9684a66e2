"""A query, and the ways to take its result."""

import os
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from ._job import Job, Path, Table


def batches(job: Job, stream: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """The job ends with this generator, however that does."""
    try:
        try:
            yield from stream
        except (pa.ArrowInvalid, OSError):
            job.finish()
            raise
        job.finish()
    finally:
        job.close()


class Result:
    """The result of a query. The query runs each time that it is read or written."""

    def __init__(self, query: str, tables: Mapping[str, Table], options: Sequence[str]) -> None:
        self._query = query
        self._tables = dict(tables)
        self._options = list(options)

    def reader(self) -> pa.RecordBatchReader:
        """Starts the query, and gives its rows as they come. Dropping the reader ends the query."""
        job = Job(self._query, self._tables, [*self._options, "--to=arrow"])
        try:
            try:
                stream = pa.ipc.open_stream(job.output)
            except (pa.ArrowInvalid, OSError):
                job.finish()
                raise
        except BaseException:
            job.close()
            raise
        return pa.RecordBatchReader.from_batches(stream.schema, batches(job, stream))

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self.reader().__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self.reader()

    def write(self, path: Path, *, format: str | None = None, partition_by: Sequence[str] = ()) -> None:
        """Runs the query into a file, in `format` or that of its extension. No row passes through Python.

        With `partition_by`, `path` becomes a folder with a `key=value` folder for each value of those columns.
        """
        options = [*self._options, f"--output={os.path.join(os.curdir, path)}"]
        options += [] if format is None else [f"--to={format}"]
        columns = [partition_by] if isinstance(partition_by, str) else partition_by
        Job(self._query, self._tables, options + [f"--partition-by={column}" for column in columns]).finish()


def sql(
    query: str,
    tables: Mapping[str, Table] | None = None,
    *,
    memory: str | int | None = None,
    options: Sequence[str] = (),
) -> Result:
    """A query on `tables`, each of which is a path, a list of paths, or an object with `__arrow_c_stream__`.

    `memory` is the limit on the peak RSS of the query's process, as in "256m" or in bytes. `options` are further
    arguments of `brimful sql`, such as `["--null", "NA"]`.
    """
    return Result(query, tables or {}, [*([] if memory is None else [f"--memory={memory}"]), *options])
