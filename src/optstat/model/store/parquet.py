"""Convert frames to and from Parquet, with the types that the disk format and the memory each need."""

import io
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl

from optstat.model.errors import OptstatError
from optstat.model.paths import scannable
from optstat.model.table import LARGE

_WIDE_ON_DISK = pl.Decimal(38, 0)
_INT32_BOUND = 2**30  # This is half of what 32 bits hold, since the difference of two values must fit too.


def parquet_bytes(frame: pl.DataFrame, metrics: Collection[str] = ()) -> memoryview:
    """Return the contents of a Parquet file that holds the frame.

    Of the columns named in `metrics`, those of 32-bit integers are widened to 64 bits, as the stored format
    requires. Integers of 128 bits become decimals, which other tools can read.
    """
    widened = frame.cast({name: pl.Int64 for name in metrics if frame.schema[name] == pl.Int32})
    buffer = io.BytesIO()
    _retyped(widened, pl.Int128(), _WIDE_ON_DISK).write_parquet(buffer)
    return buffer.getbuffer()


def read_frame(path: Path, metrics: Collection[str] = ()) -> pl.DataFrame:
    """Return the frame in a Parquet file. Raise if the file cannot be read.

    To save memory in a very large file, the integer columns named in `metrics` are returned as Int32 where
    their values fit.
    """
    try:
        scan = pl.scan_parquet(scannable(path), glob=False, hive_partitioning=False)
        if scan.select(pl.len()).collect().item() < LARGE:
            frame = scan.collect()
        else:
            frame = pl.DataFrame([_compact(scan, name, name in metrics) for name in scan.collect_schema()])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise OptstatError(f"{path.name}: {str(error).splitlines()[0]}") from None
    return _retyped(frame, _WIDE_ON_DISK, pl.Int128())


def _compact(scan: pl.LazyFrame, name: str, is_metric: bool) -> pl.Series:
    """Read the column `name` from a Parquet scan, and return it as one chunk that takes little memory.

    If `is_metric` is set, integers become Int32 where they fit. In the column `module`, equal texts share
    their memory.
    """
    column = scan.select(pl.selectors.by_name(name)).collect().to_series()
    if is_metric and column.dtype == pl.Int64 and column.is_between(-_INT32_BOUND, _INT32_BOUND - 1).all():
        column = column.cast(pl.Int32)
    elif name == "module" and column.dtype == pl.String:
        column = _sharing_bytes(column)
    return column.rechunk()


def _sharing_bytes(texts: pl.Series) -> pl.Series:
    """Return an equal column in which equal texts share their memory.

    The texts are matched by their hashes, which are several times quicker to look up.
    """
    hashes = texts.hash()
    firsts = hashes.arg_unique()
    places = hashes.replace_strict(
        hashes.gather(firsts), pl.int_range(firsts.len(), dtype=pl.UInt32, eager=True)
    )
    shared = texts.gather(firsts).gather(places)
    return shared if shared.equals(texts) else texts


def _retyped(frame: pl.DataFrame, old: pl.DataType, new: pl.DataType) -> pl.DataFrame:
    """Return the frame with every column and struct field of the type `old` cast to the type `new`."""

    def swap(dtype: Any) -> Any:
        if isinstance(dtype, pl.Struct):
            return pl.Struct({field.name: swap(field.dtype) for field in dtype.fields})
        return new if dtype == old else dtype

    return frame.with_columns(
        frame[name].cast(swap(dtype)) for name, dtype in frame.schema.items() if swap(dtype) != dtype
    )
