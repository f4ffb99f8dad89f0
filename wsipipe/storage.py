"""Files at local paths or fsspec URLs, written so that a reader never sees half of one."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from upath import UPath

Location = str | os.PathLike[str] | UPath

_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(://[^\s?]*)\?[^\s'\"]*")


def as_path(location: Location) -> UPath:
    """Local paths become absolute, since workers may have another working directory."""
    path = UPath(location)
    return path if path.protocol else UPath(os.path.abspath(path.expanduser().path))  # noqa: PTH100


def is_local(path: UPath) -> bool:
    return path.protocol in ("", "file", "local")


def redacted(text: object) -> str:
    """Drop the user, password and query from any URL in the text, before it is shown or stored."""
    return _URL_SECRETS.sub(lambda match: match[1] or "", str(text))


@contextmanager
def replacing(path: UPath) -> Iterator[IO[bytes]]:
    """Write a file that takes `path`'s place only once it is whole. Makes its folder."""
    if not is_local(path):
        with path.fs.open(path.path, "wb", autocommit=False) as upload:
            yield upload
        upload.commit()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: UPath, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_json(path: UPath, content: object) -> None:
    write_bytes(path, json.dumps(content, indent=1, ensure_ascii=False).encode())


def remove(path: UPath) -> None:
    """Delete a file or a whole folder, if it is there."""
    if path.exists():
        path.fs.rm(path.path, recursive=True)


def digest(*parts: object) -> str:
    """A short key that changes when any part's text does."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def fingerprint(path: UPath) -> str:
    """A key that changes when the file is rewritten or replaced, without reading it."""
    details = path.fs.info(path.path)
    keys = ("size", "mtime", "created", "ETag", "etag", "md5Hash", "generation")
    return digest([details.get(key) for key in keys])
