"""A file's bytes, within a size limit, and what is done about a shape that is malformed."""

import gzip
import zlib
from collections.abc import Callable

from PIL.Image import DecompressionBombError
from upath import UPath

from wsipipe.annotations.shapes import Shape
from wsipipe.errors import AnnotationError
from wsipipe.storage import redacted

LARGEST_FILE_BYTES = 512 * 2**20

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
"""What walking a document raises when it is not laid out as its format says."""


def refusal(path: UPath, cause: str) -> AnnotationError:
    return AnnotationError(redacted(f"{path}: {cause}"))


def read_content(path: UPath) -> bytes:
    """The bytes of a file; a `.gz` is unpacked. The limit holds before and after unpacking."""
    too_large = f"is past the limit of {LARGEST_FILE_BYTES >> 20} MiB. Split it into smaller files."
    try:
        if (path.stat().st_size or 0) > LARGEST_FILE_BYTES:
            raise refusal(path, too_large)
        with path.open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file
            content = source.read(LARGEST_FILE_BYTES + 1)
    except FileNotFoundError:
        raise refusal(path, "no such file. Check the path.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise refusal(path, f"can't be read ({error}). Check the file.") from None
    if len(content) > LARGEST_FILE_BYTES:
        raise refusal(path, too_large)
    if not content:
        raise refusal(path, "is empty. Save it again.")
    return content


def cause_of(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def as_text(value: object) -> str:
    """Names are sometimes saved as numbers or null, or with stray spaces."""
    return "" if value is None else str(value).strip()


def shape_or_fault(index: int, read: Callable[..., Shape], *arguments: object) -> Shape:
    """A malformed shape keeps its place, so that it can be reported while the rest is used."""
    try:
        return read(index, *arguments)
    except (*MALFORMED, OSError, DecompressionBombError) as error:
        return Shape(index, unreadable=cause_of(error))
