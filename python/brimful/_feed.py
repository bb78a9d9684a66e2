"""Sending an Arrow stream down a pipe, in batches that fit in any budget."""

import contextlib
import fcntl
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

BATCH_BYTES = 1 << 20


def sliceable(field: pa.Field) -> pa.Field:
    """The same field without views, since a slice of those would be sent with all that the whole array holds."""
    own = field.type
    if own == pa.string_view():
        return field.with_type(pa.large_string())
    if own == pa.binary_view():
        return field.with_type(pa.large_binary())
    if pa.types.is_struct(own):
        return field.with_type(pa.struct([sliceable(member) for member in own]))
    if pa.types.is_list(own) or pa.types.is_large_list(own) or pa.types.is_fixed_size_list(own):
        return field.with_type(pa.large_list(sliceable(own.value_field)))
    return field


def slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    # A dictionary is as large in every slice, and is sent only once.
    shared = sum(column.dictionary.nbytes for column in batch.columns if pa.types.is_dictionary(column.type))
    count = min(batch.num_rows, (batch.nbytes - shared) // BATCH_BYTES)
    if count < 2:
        yield batch
        return
    step = -(-batch.num_rows // count)
    for start in range(0, batch.num_rows, step):
        yield from slices(batch.slice(start, step))


def feed(table: object, sink: IO[bytes], failures: list[BaseException]) -> None:
    """Writes the stream and closes `sink`. After a failure it lacks its end mark, so the job refuses it."""
    # A pipe that holds a whole batch lets both ends work at once. Only Linux has the setting, and it may refuse.
    with contextlib.suppress(AttributeError, OSError):
        fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, BATCH_BYTES)
    try:
        reader = pa.RecordBatchReader.from_stream(table)
        schema = pa.schema([sliceable(field) for field in reader.schema])
        writer = pa.ipc.new_stream(sink, schema)
        for batch in reader:
            for part in slices(batch if batch.schema == schema else batch.cast(schema)):
                writer.write_batch(part)
        writer.close()
    except BrokenPipeError:
        pass  # The job has ended, and says why itself.
    except Exception as failure:
        failures.append(failure)
    finally:
        with contextlib.suppress(BrokenPipeError):
            sink.close()
