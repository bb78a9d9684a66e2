"""Sending an Arrow stream to the job, in batches that fit in any budget."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow as pa

# A batch of this size stays in the processor's cache on its way to the job.
BATCH_BYTES = 1 << 18
JOB_HAS_ENDED = (BrokenPipeError, ConnectionResetError)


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


def slices(batch: pa.RecordBatch, shared_bytes: int) -> Iterator[pa.RecordBatch]:
    count = min(batch.num_rows, (batch.nbytes - shared_bytes) // BATCH_BYTES)
    if count < 2:
        yield batch
        return
    step = -(-batch.num_rows // count)
    for start in range(0, batch.num_rows, step):
        yield from slices(batch.slice(start, step), shared_bytes)


def dictionary_bytes(batch: pa.RecordBatch) -> int:
    """A dictionary is as large in every slice, and is sent only once."""
    return sum(column.dictionary.nbytes for column in batch.columns if pa.types.is_dictionary(column.type))


def only(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch with the types of `schema`. A column of the null type takes no bytes to send."""
    columns = [
        pa.nulls(batch.num_rows) if pa.types.is_null(field.type) else column.cast(field.type)
        for column, field in zip(batch.columns, schema, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def feed(reader: pa.RecordBatchReader, wanted: Sequence[bool], sink: IO[bytes], failures: list[BaseException]) -> None:
    """Writes the `wanted` columns and closes `sink`. After a failure it lacks its end mark, so the job refuses it."""
    try:
        fields = zip(reader.schema, wanted, strict=True)
        schema = pa.schema(
            [sliceable(own) if is_wanted else pa.field(own.name, pa.null()) for own, is_wanted in fields]
        )
        writer = pa.ipc.new_stream(sink, schema)
        for batch in reader:
            sent = batch if batch.schema == schema else only(batch, schema)
            for part in slices(sent, dictionary_bytes(sent)):
                writer.write_batch(part)
        writer.close()
    except JOB_HAS_ENDED:
        pass  # It says why itself.
    except Exception as failure:
        failures.append(failure)
    finally:
        with contextlib.suppress(*JOB_HAS_ENDED):
            sink.close()
