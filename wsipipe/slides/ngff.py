"""Creating OME-Zarr multiscale images: RGB slides and label maps, in versions 0.4 and 0.5."""

import re
from collections.abc import Iterable
from typing import Any, Literal, cast

import numcodecs
import numpy as np
import zarr
from upath import UPath
from zarr.abc.codec import Codec
from zarr.abc.store import Store
from zarr.codecs import BytesCodec, Crc32cCodec, ShardingCodec, ZstdCodec
from zarr.storage import FsspecStore, LocalStore

from wsipipe.files.storage import is_local, write_bytes

Version = Literal["0.4", "0.5"]
VERSIONS: tuple[Version, ...] = ("0.4", "0.5")
CHUNK_PX = 512

COPY_ATTRIBUTE = "wsipipe"
"""Marks a slide that `convert` wrote. Every chunk of such a copy is stored."""

_CHANNELS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}
_LABEL_TYPE = "uint32"

_Codecs = tuple[Codec, ...]
# CRC-32C checks the compressed bytes. zstd's own checksum would read all the pixels once more.
_CHUNK_CODECS: _Codecs = (BytesCodec(endian="little"), ZstdCodec(level=-1), Crc32cCodec())
_INDEX_CODECS: _Codecs = (BytesCodec(endian="little"), Crc32cCodec())
_NO_CHUNK = 2**64 - 1


def store_at(path: UPath, *, read_only: bool = False) -> Store:
    if is_local(path):
        return LocalStore(path.path, read_only=read_only)
    return FsspecStore.from_url(str(path), dict(path.storage_options), read_only=read_only)


def level_shapes(shape: tuple[int, int], smallest_px: int = CHUNK_PX) -> list[tuple[int, int]]:
    """Halve, rounding up, until no side is longer than `smallest_px`."""
    shapes = [shape]
    while max(shapes[-1]) > smallest_px:
        shapes.append((-(-shapes[-1][0] // 2), -(-shapes[-1][1] // 2)))
    return shapes


def create_multiscale(
    path: UPath,
    *,
    shape: tuple[int, int],
    mpp: float | None,
    kind: Literal["rgb", "labels"],
    name: str,
    origin_um: tuple[float, float] = (0, 0),
    version: Version = "0.5",
    chunk_px: int = CHUNK_PX,
    shard_px: int = 4096,
    attributes: dict[str, Any] | None = None,
) -> list[zarr.Array]:
    """Create an empty pyramid whose levels halve down to one chunk, at `path`/0, `path`/1, ...

    Labels are uint32 (y, x) and RGB is uint8 (c, y, x). `mpp` is the finest level's. The top
    left corner lies at `origin_um` (x, y). OME-Zarr places pixels by their centres, so a level's
    translation is half its pixel more. Only 0.5 has shards. `path` must hold no pyramid yet.
    Returns the arrays, finest first.
    """
    shapes = level_shapes(shape, chunk_px)
    is_rgb = kind == "rgb"
    ome = _metadata(len(shapes), mpp, origin_um, is_rgb, name)
    if version == "0.4":
        ome["multiscales"][0]["version"] = version
        if not is_rgb:
            ome["image-label"]["version"] = version
    else:
        ome = {"ome": {"version": version, **ome}}
    group = zarr.create_group(
        store_at(path),
        zarr_format=2 if version == "0.4" else 3,
        attributes=ome | (attributes or {}),
    )
    if is_rgb and version == "0.4":
        write_bytes(path / "OME" / "METADATA.ome.xml", _ome_xml(shape, mpp))
    return [
        group.create_array(str(index), **_layout(each, is_rgb, version, chunk_px, shard_px))
        for index, each in enumerate(shapes)
    ]


def open_level(path: UPath, level: int, *, writable: bool = False) -> zarr.Array:
    """One array of a pyramid that `create_multiscale` made."""
    store = store_at(path, read_only=not writable)
    return zarr.open_array(store, path=str(level), mode="r+" if writable else "r")


def write_label_shard(
    path: UPath,
    level: int,
    place: tuple[int, int],
    chunks: Iterable[tuple[tuple[int, int], np.ndarray]],
    *,
    shape: tuple[int, int],
    chunk_px: int,
    shard_px: int,
) -> None:
    """Write the shard at `place` (row, column) of a label pyramid, from whole chunks.

    Each chunk comes with its (row, column) in the shard, and those that aren't given are 0. The
    sizes are those that `create_multiscale` was given. Zarr's own writer wants all of a shard's
    pixels at once, and takes nearly twice as long.
    """
    sides = _shard_shape(level_shapes(shape, chunk_px)[level], chunk_px, shard_px)
    index = np.full((*(side // chunk_px for side in sides), 2), _NO_CHUNK, np.uint64)
    content = bytearray()
    for place_in_shard, chunk in chunks:
        encoded = _encoded(chunk.astype(_LABEL_TYPE, copy=False), _CHUNK_CODECS)
        index[place_in_shard] = len(content), len(encoded)
        content.extend(encoded)
    content.extend(_encoded(index, _INDEX_CODECS))
    write_bytes(path / f"{level}/c/{place[0]}/{place[1]}", bytes(content))


def _shard_shape(shape: tuple[int, int], chunk_px: int, shard_px: int) -> list[int]:
    return [min(shard_px, -(-side // chunk_px) * chunk_px) for side in shape]


def _encoded(array: np.ndarray, codecs: _Codecs) -> Any:
    """What Zarr would store, made in this thread rather than in Zarr's event loop."""
    serialiser, *compressors = (cast(dict[str, Any], codec.to_dict()) for codec in codecs)
    byte_order = serialiser["configuration"]["endian"]
    data = array.astype(array.dtype.newbyteorder(byte_order), copy=False)
    for codec in compressors:
        data = numcodecs.get_codec({"id": codec["name"], **codec.get("configuration", {})}).encode(
            data
        )
    return data


def _metadata(
    levels: int, mpp: float | None, origin_um: tuple[float, float], is_rgb: bool, name: str
) -> dict[str, Any]:
    unit = {"unit": "micrometer"} if mpp else {}
    axes = [{"name": "c", "type": "channel"}] * is_rgb
    axes += [{"name": axis, "type": "space", **unit} for axis in "yx"]
    datasets = []
    for level in range(levels):
        pixel = (mpp or 1.0) * 2**level
        first_centre = [corner + pixel / 2 for corner in reversed(origin_um)]
        transformations = [
            {"type": "scale", "scale": [1.0] * is_rgb + [pixel] * 2},
            {"type": "translation", "translation": [0.0] * is_rgb + first_centre},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": transformations})
    multiscales = [{"name": name, "axes": axes, "datasets": datasets}]
    if not is_rgb:
        return {"multiscales": multiscales, "image-label": {}}
    window = {"min": 0, "max": 255, "start": 0, "end": 255}
    channels = [
        {"label": label, "color": colour, "window": window, "active": True}
        for label, colour in _CHANNELS.items()
    ]
    return {
        "multiscales": multiscales,
        "omero": {"channels": channels, "rdefs": {"model": "color"}},
    }


def _ome_xml(shape: tuple[int, int], mpp: float | None) -> bytes:
    """QuPath takes the pixel size from this file alone."""
    import tifffile

    xml = tifffile.OmeXml()
    sizes: dict[str, Any] = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
    xml.addimage("uint8", (3, *shape), (3, 1, 1, *shape, 1), axes="CYX", **sizes)
    return re.sub("(<TiffData[^>]*>)+", "<MetadataOnly/>", xml.tostring(declaration=True)).encode()


def _layout(
    shape: tuple[int, int], is_rgb: bool, version: Version, chunk_px: int, shard_px: int
) -> dict[str, Any]:
    channels = (3,) * is_rgb
    chunk = (*channels, chunk_px, chunk_px)
    layout = {
        "shape": (*channels, *shape),
        "chunks": chunk,
        "dtype": "uint8" if is_rgb else _LABEL_TYPE,
        "fill_value": 0,
    }
    if version == "0.4":  # QuPath's reader knows only blosc and zlib, and needs nested keys
        return layout | {
            "compressors": numcodecs.Blosc("zstd", clevel=1, shuffle=numcodecs.Blosc.NOSHUFFLE),
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
        }
    return layout | {
        "chunks": (*channels, *_shard_shape(shape, chunk_px, shard_px)),
        "serializer": ShardingCodec(
            chunk_shape=chunk, codecs=_CHUNK_CODECS, index_codecs=_INDEX_CODECS
        ),
        "compressors": None,
        "dimension_names": ("c",) * is_rgb + ("y", "x"),
    }
