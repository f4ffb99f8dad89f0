"""One run at a time in an output folder."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout
from upath import UPath

from wsipipe.errors import ResultError
from wsipipe.results.layout import PRIVATE_FOLDER


@contextmanager
def locked(out: UPath) -> Iterator[None]:
    """The system frees the lock when its process dies, so none is ever left behind."""
    lock = FileLock((out / PRIVATE_FOLDER / "lock").path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ResultError(f"{out}: another run is writing here. Wait, or choose another.") from None
    try:
        yield
    finally:
        lock.release()
