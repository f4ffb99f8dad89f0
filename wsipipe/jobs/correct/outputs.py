"""Where `correct` writes, and the record that it keeps of each file."""

import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from upath import UPath

from wsipipe.annotations.shapes import Annotations
from wsipipe.files.outputs import Outputs
from wsipipe.files.storage import (
    PRIVATE_FOLDER,
    digest,
    files_under,
    fingerprint,
    redacted,
    write_bytes,
)
from wsipipe.llpc.images import image_path
from wsipipe.results.layout import PICTURES
from wsipipe.results.rows import WITH_RESULTS, Row

COMMAND = "correct"
SHAPE_COLUMNS = ("image", "shape", "label", "mean_shift_px", "max_shift_px", "message")


def record_path(out: UPath, name: str) -> UPath:
    return out / PRIVATE_FOLDER / "corrections" / f"{name}.json"


@dataclass(frozen=True, slots=True)
class Paths:
    """One annotation file, where its image is looked for, and its outputs.

    Edge maps and pictures are named `name`, or `name/IMAGE` if the file has several images.
    """

    name: str
    source: UPath
    images: UPath | None
    out: UPath

    @property
    def target(self) -> UPath:
        return self.out / redacted(self.source).rpartition("/")[2]

    def edges(self, name: str) -> UPath:
        return self.out / "edges" / f"{name}.png"

    def picture(self, name: str) -> UPath:
        return self.out / PICTURES / f"{name}.jpg"

    def outputs(self, image: UPath | None = None) -> Outputs:
        return Outputs(self.out, COMMAND, inputs=[self.source, *filter(None, [image])])

    def edges_and_pictures(self) -> list[UPath]:
        """Those that an input of this name may have in the folder."""
        edges, picture = self.edges(self.name), self.picture(self.name)
        folders = edges.with_suffix(""), picture.with_suffix("")
        per_image = [f / name for f in folders if f.is_dir() for name in files_under(f)]
        return [edges, edges.with_suffix(".tif"), picture, *per_image]


def _image_fingerprints(paths: Paths, image_names: Sequence[str]) -> str:
    has_siblings = len(image_names) > 1
    stubs = (Annotations((), n, has_siblings=has_siblings, path=paths.source) for n in image_names)
    images = (image_path(stub, paths.images) for stub in stubs)
    return digest([image and image.exists() and fingerprint(image) for image in images])


def new_record(
    paths: Paths, version: str, image_names: list[str], shapes: list[tuple[object, ...]]
) -> dict[str, Any]:
    """Each of `shapes` holds the SHAPE_COLUMNS. The report adds `pictures` when it draws any."""
    images = {"names": image_names, "found": _image_fingerprints(paths, image_names)}
    return {"images": images, "version": version, "shapes": shapes}


def write_record(out: UPath, name: str, record: dict[str, Any]) -> None:
    write_bytes(record_path(out, name), json.dumps(record).encode())


def read_record(out: UPath, name: str) -> dict[str, Any]:
    """Empty if the file has none."""
    path = record_path(out, name)
    return json.loads(path.read_bytes()) if path.exists() else {}


def output_version(paths: Paths) -> str:
    """The recorded version while the file's images are the same and its edge map is there.

    Otherwise it is a new random one, which has the file done again. Only workers parse annotation
    files, so the images' names come from the last run's record.
    """
    if not (record := read_record(paths.out, paths.name)):
        return uuid.uuid4().hex
    edges = paths.edges(paths.name)
    has_edges = any(edges.with_suffix(suffix).exists() for suffix in (".png", ".tif", ""))
    is_same = _image_fingerprints(paths, record["images"]["names"]) == record["images"]["found"]
    return record["version"] if is_same and has_edges else uuid.uuid4().hex


def shape_rows(out: UPath, file_rows: Iterable[Row]) -> Iterator[Row]:
    """A row for each shape, read a file at a time. A file without any has a row all the same."""
    for row in file_rows:
        file = {"file": row["file"], "status": row["status"]}
        has_shapes = row["status"] in WITH_RESULTS and row.get("shapes")
        if shapes := has_shapes and read_record(out, row["file"]).get("shapes"):
            yield from (file | dict(zip(SHAPE_COLUMNS, shape, strict=True)) for shape in shapes)
        else:
            yield file | {"message": row["message"]}
