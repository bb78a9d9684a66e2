"""One run of the command, as a child process that does not outlive its use."""

import contextlib
import importlib.metadata
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import IO, Protocol, cast, runtime_checkable

import pyarrow as pa

from ._feed import feed

PROGRAM = "brimful-sql"
WRONG_CALL = 2


@runtime_checkable
class ArrowStream(Protocol):
    """Anything that gives its rows as Arrow batches, such as a data frame of pandas or Polars."""

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


Path = str | os.PathLike[str]
Table = Path | Sequence[Path] | ArrowStream


class Error(Exception):
    """The command failed. The message is its own."""


class QueryError(Error):
    """The query or an option is wrong."""


class JobError(Error):
    """The job failed as it ran, as when a file is damaged or the disk is full."""


def find_program() -> str:
    """The program that was installed with this module, or else the one on `PATH`."""
    try:
        installed = [file.locate() for file in importlib.metadata.files("brimful") or [] if file.name == PROGRAM]
    except importlib.metadata.PackageNotFoundError:
        installed = []
    program = str(installed[0]) if installed else shutil.which(PROGRAM)
    if program is None:
        raise Error(f"{PROGRAM} is not installed; install Brimful's wheel")
    return program


def open_table(table: ArrowStream) -> pa.RecordBatchReader:
    try:
        return pa.RecordBatchReader.from_stream(table)
    except Exception as failure:
        raise JobError(f"a table could not be read: {failure}") from failure


def channel() -> tuple[int, int]:
    """Two connected descriptors. Unlike those of a pipe, they let both ends copy at once."""
    source, sink = socket.socketpair()
    # A default timeout of the host's would have made them non-blocking.
    source.setblocking(True)
    sink.setblocking(True)
    return source.detach(), sink.detach()


def end(child: "subprocess.Popen[bytes]", messages: IO[bytes]) -> None:
    # A terminated job leaves neither spill files nor a partial output file.
    child.terminate()
    child.wait()
    messages.close()


class Job:
    """A running query. It ends when it is closed or dropped."""

    def __init__(self, query: str, tables: Mapping[str, Table], options: Sequence[str]) -> None:
        self._failures: list[BaseException] = []
        streams = {name: table for name, table in tables.items() if isinstance(table, ArrowStream)}
        arguments = [find_program(), "--quiet", "--ask-columns", *options]
        for name, table in tables.items():
            if not name or "=" in name:
                raise QueryError(f"a table cannot be named {name!r}")
            if name not in streams:
                paths = [table] if isinstance(table, (str, os.PathLike)) else cast(Sequence[Path], table)
                arguments += [f"--table={name}={os.fspath(path)}" for path in paths]
        channels = {name: channel() for name in streams}
        sinks = {name: open(sink, "wb") for name, (_, sink) in channels.items()}
        arguments += [f"--table={name}=/dev/fd/{source}" for name, (source, _) in channels.items()]
        sources = [source for source, _ in channels.values()]
        self._messages = tempfile.TemporaryFile()
        try:
            # A file holds a query of any length, and one that starts with a dash.
            with tempfile.TemporaryFile() as text:
                text.write(query.encode())
                text.seek(0)
                self._child = subprocess.Popen(
                    [*arguments, f"--file=/dev/fd/{text.fileno()}"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._messages,
                    pass_fds=[text.fileno(), *sources],
                )
        finally:
            for source in sources:
                os.close(source)
        self.output = cast(IO[bytes], self._child.stdout)
        self.close = weakref.finalize(self, end, self._child, self._messages)
        try:
            readers = [open_table(stream) for stream in streams.values()]
            for reader, wanted, sink in zip(readers, self._ask_for_columns(readers), sinks.values(), strict=True):
                threading.Thread(target=feed, args=(reader, wanted, sink, self._failures), daemon=True).start()
        except BaseException:
            self.close()
            raise

    def _ask_for_columns(self, readers: Sequence[pa.RecordBatchReader]) -> list[list[bool]]:
        """For each column of each table, whether the query may read it. Only those are worth copying."""
        with contextlib.suppress(BrokenPipeError), cast(IO[bytes], self._child.stdin) as question:
            question.write(json.dumps([reader.schema.names for reader in readers]).encode())
        answer = self.output.readline()
        if not answer:
            self.finish()
        return cast(list[list[bool]], json.loads(answer))

    def finish(self) -> None:
        """Waits for the end. What the command has said becomes warnings or, if it failed, an exception."""
        if not self.close.alive:
            raise JobError("the result was closed before its end")
        try:
            self.output.close()
            status = self._child.wait()
            self._messages.seek(0)
            lines = self._messages.read().decode(errors="replace").splitlines()
        finally:
            self.close()
        said = [line.removeprefix("brimful: ") for line in lines]
        if status == 0:
            for note in said:
                warnings.warn(note, stacklevel=3)
        elif self._failures:
            raise JobError(f"a table could not be read: {self._failures[0]}") from self._failures[0]
        else:
            message = "\n".join(said) or f"{PROGRAM} ended with status {status}"
            raise (QueryError if status == WRONG_CALL else JobError)(message) from None
