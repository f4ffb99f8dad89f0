"""What workers do for `correct`: one image's outlines, edge map and picture; one file's output."""

import json
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from wsipipe.annotations.content import read_content
from wsipipe.annotations.files import read_annotation_sets, write_annotations
from wsipipe.annotations.pictures import image_file_name
from wsipipe.annotations.shapes import Annotations
from wsipipe.errors import ResultError, WsipipeError
from wsipipe.geometry import Box
from wsipipe.jobs.correct_files import Paths, image_fingerprints
from wsipipe.jobs.inputs import name_key, name_of
from wsipipe.jobs.ledger import Row
from wsipipe.llpc.edge_maps import LARGEST_MAP_PIXELS, edge_map, edge_tiles, rings_of
from wsipipe.llpc.images import with_image
from wsipipe.llpc.outlines import Move, correct_outlines
from wsipipe.llpc.pictures import before_and_after
from wsipipe.llpc.settings import Correction
from wsipipe.llpc.windows import Pixels
from wsipipe.storage import is_local, redacted, remove, replacing, write_bytes

_TILE_PX = 512


class Corrected(NamedTuple):
    annotations: Annotations
    moves: list[Move]
    fault: str = ""


@dataclass(frozen=True)
class FileJob:
    """The correction of one annotation file. `output_version` is stored for resuming."""

    paths: Paths
    settings: Correction
    wants_picture: bool
    output_version: str

    def start(self) -> Row | list[tuple[str, Annotations]]:
        """Finish a file of one image. A file of several gives them, by their outputs' names."""
        paths = self.paths
        sets = read_annotation_sets(paths.source)
        if sets[0].format in ("points", "labels"):
            raise sets[0].error("holds no outlines. Give labelme, GeoJSON, COCO, ASAP or Aperio.")
        if paths.target.exists() and not paths.record.exists():
            raise ResultError(
                f"{paths.target}: wsipipe did not write it, so it won't be replaced. Move it, or "
                "choose another output folder."
            )
        if len(sets) == 1:
            result = self._correct(paths.name, sets[0], self.wants_picture)
            return self._write([result], [] if sets[0].image_data else [sets[0].image_name])
        stems = [name_of(image_file_name(annotations)) for annotations in sets]
        uses = Counter(map(name_key, stems))
        names = (s if s and uses[name_key(s)] == 1 else f"{s}.{n}" for n, s in enumerate(stems))
        named = zip(names, sets, strict=True)
        return [(f"{paths.name}/{name}", replace(one, content=b"")) for name, one in named]

    def one_of_several(self, name: str, annotations: Annotations, wants_picture: bool) -> Corrected:
        """An image that fails keeps its shapes as they were, and touches no other."""
        try:
            return self._correct(name, annotations, wants_picture)
        except WsipipeError as error:
            return Corrected(
                annotations, [Move(note="no image")] * len(annotations.shapes), str(error)
            )

    def finish(self, results: list[Corrected]) -> Row:
        if all(result.fault for result in results):
            raise ResultError(results[0].fault)
        first = replace(results[0].annotations, content=read_content(self.paths.source))
        names = [result.annotations.image_name for result in results]
        return self._write([results[0]._replace(annotations=first), *results[1:]], names)

    def _correct(self, name: str, annotations: Annotations, wants_picture: bool) -> Corrected:
        cv2.setNumThreads(1)
        annotations, slide = with_image(annotations, self.paths.images)
        self.paths.require_apart(name, slide.path)
        pixels = Pixels(Box(0, 0, slide.height, slide.width), slide.read_intact)
        corrected, moves = correct_outlines(annotations, pixels, self.settings)
        rings = rings_of(corrected)
        self._write_edges(name, rings, pixels.box.shape)
        remove(picture := self.paths.picture(name))
        if wants_picture:
            rgb = before_and_after(pixels, rings_of(annotations), rings, _focus(corrected, moves))
            write_bytes(picture, cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes())
        if corrected.format == "labelme" and slide.path and is_local(slide.path):
            corrected = replace(corrected, image_name=slide.path.path)
        return Corrected(corrected, moves)

    def _write_edges(self, name: str, rings: list[np.ndarray], shape: tuple[int, int]) -> None:
        path = self.paths.edges(name)
        if shape[0] * shape[1] <= LARGEST_MAP_PIXELS:
            return write_bytes(path, cv2.imencode(".png", edge_map(rings, shape))[1].tobytes())
        import tifffile

        # Readers differ over tiles that are left out, so blank ones are written, packed once.
        blank = zlib.compress(bytes(_TILE_PX**2))
        tiles = (
            blank if tile is None else zlib.compress(tile.tobytes(), 1)
            for tile in edge_tiles(rings, shape, _TILE_PX)
        )
        with replacing(path.with_suffix(".tif")) as file:
            layout = {"shape": shape, "dtype": "uint8", "tile": (_TILE_PX, _TILE_PX)}
            tifffile.imwrite(file, tiles, compression="zlib", bigtiff=True, **layout)

    def _write(self, results: Sequence[Corrected], image_names: list[str]) -> Row:
        sets, paths = [result.annotations for result in results], self.paths
        shapes = [
            (image_file_name(result.annotations), shape, move)
            for result in results
            for shape, move in zip(result.annotations.shapes, result.moves, strict=True)
        ]
        rows = [
            [
                image,
                shape.index,
                shape.label,
                round(move.mean_px, 3),
                round(move.max_px, 3),
                move.note,
            ]
            for image, shape, move in shapes
        ]
        # The record goes first: it is what marks the output as wsipipe's own.
        images = {"names": image_names, "found": image_fingerprints(paths, image_names)}
        record = {"images": images, "version": self.output_version, "shapes": rows}
        write_bytes(paths.record, json.dumps(record).encode())
        write_annotations(sets, paths.target)
        faults = [redacted(result.fault) for result in results if result.fault]
        faults += [
            f"shape {s.index} was left as it is: {s.unreadable}"
            for _, s, _ in shapes
            if s.unreadable
        ]
        moved = [move for _, shape, move in shapes if shape.is_edited]
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        return {
            "status": "partial" if faults else "ok",
            "shapes": len(shapes),
            "corrected": len(moved),
            "mean_shift_px": round(sum(move.mean_px for move in moved) / max(1, len(moved)), 3),
            "max_shift_px": round(max((move.max_px for move in moved), default=0), 3),
            "message": faults[0] + more if faults else "",
        }


def _focus(annotations: Annotations, moves: list[Move]) -> np.ndarray:
    """A place on the shape that moved most: its middle if it is small."""
    moved = [(move.mean_px, at) for at, move in enumerate(moves) if move.mean_px]
    vertices = annotations.shapes[max(moved)[1]].vertices if moved else np.zeros((1, 2))
    return vertices[0] + (vertices.mean(axis=0) - vertices[0]).clip(-60, 60)
