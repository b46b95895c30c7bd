"""Hold a command to the number of cores that -j gives it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from optstat.model.cores import using_at_most


@contextmanager
def limited_to(jobs: int | None) -> Iterator[None]:
    """Let the block use at most `jobs` cores for its workers and for Polars' threads. None allows all."""
    if jobs and "polars" not in sys.modules and "POLARS_MAX_THREADS" not in os.environ:
        # The variable must not reach a compiler or a workload, which may use Polars too.
        os.environ["POLARS_MAX_THREADS"] = str(jobs)
        try:
            import polars as pl

            pl.thread_pool_size()  # This starts the threads while the variable is set.
        finally:
            del os.environ["POLARS_MAX_THREADS"]
    with using_at_most(jobs):
        yield
