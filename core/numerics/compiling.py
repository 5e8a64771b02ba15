"""The decorators that compile a function with Numba, and one way to spread calls over the cores."""

import hashlib
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

_ALWAYS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_LARGEST_KEPT = 32_000_000  # bytes


@cache
def _source_digest(module: str) -> str:
    """A digest of a module's source and of every module whose functions it can call."""
    names = vars(sys.modules[module])
    imported = {v.py_func.__module__ for v in names.values() if numba.extending.is_jitted(v)}
    digest = hashlib.sha256(Path(names["__file__"]).read_bytes())
    for other in sorted(imported - {module}):
        digest.update(_source_digest(other).encode())
    return digest.hexdigest()[:8]


def _decorator(**options: Any) -> Any:
    def decorate(function: Any) -> Any:
        # Numba's cache watches one file, and would keep a caller whose callee in another changed.
        function.__qualname__ += "_" + _source_digest(function.__module__)
        dispatcher = numba.njit(function, **_ALWAYS, **options)
        with suppress(RuntimeError):  # Numba found no folder that it may write to
            dispatcher.enable_caching()
        return dispatcher

    return decorate


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile a function on first use, cache it on disk, and let it run beside other threads."""
    return cast(F, _decorator(fastmath=False)(function))


def allocation_free[F: Callable[..., Any]](function: F) -> F:
    """For a function that makes no arrays. Without reference counts, calls cost a fraction."""
    return cast(F, _decorator(fastmath=False, _nrt=False)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Allocation-free, and merged into its callers, so that their loops use vector instructions."""
    return cast(F, _decorator(fastmath={"contract"}, forceinline=True, _nrt=False)(function))


def reduction[F: Callable[..., Any]](function: F) -> F:
    """Allocation-free, with sums that may be reordered, which vector instructions need."""
    return cast(F, _decorator(fastmath={"reassoc", "contract"}, _nrt=False)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and str(started.data["dispatcher"].__module__).startswith("bnpsurv."):
            self.given = True
            logging.getLogger("bnpsurv").warning(
                "bnpsurv is compiling its numerical code, and keeps it on disk if it can."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def cores_for(asked: int | None) -> int:
    return asked or numba.config.NUMBA_NUM_THREADS


def in_threads[T, R](
    work: Callable[[T], R], items: Sequence[T], cores: int | None = None
) -> Iterator[R]:
    """Map in order over threads. Items must be short, as an interrupt waits for those under way."""
    cores = min(cores_for(cores), len(items))
    # glibc hands back freed blocks larger than any it has seen, and faulting them in again for each
    # item would cost a third of the time.
    np.empty(_LARGEST_KEPT, np.uint8)
    if cores <= 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(cores)
    try:
        # The buffer bounds the memory held by finished results that nobody has taken yet.
        pending = [pool.submit(work, item) for item in items[: 4 * cores]]
        for item in items[4 * cores :]:
            yield pending.pop(0).result()
            pending.append(pool.submit(work, item))
        for future in pending:
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)
