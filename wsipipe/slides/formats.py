"""Pick a file's reader by its first bytes. Each reader's libraries load only when it is used."""

from upath import UPath

from wsipipe.errors import SlideError
from wsipipe.slides.discovery import is_zarr
from wsipipe.slides.plain import PLUGINS, open_plain
from wsipipe.slides.pyramid import Pyramid

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_pyramid(path: UPath) -> Pyramid:
    if is_zarr(path):
        from wsipipe.slides.ome_zarr import open_ome_zarr

        return open_ome_zarr(path)
    head = path.fs.cat_file(path.path, 0, 132)
    if not head:
        raise SlideError("the file is empty. Copy it again.")
    # A .mrxs file is a JPEG preview, and a DICOM file may start like a TIFF.
    if path.suffix.lower() != ".mrxs" and head[128:] != b"DICM":
        for magic, plugin in PLUGINS.items():
            if head.startswith(magic):
                return open_plain(path, plugin)
        if head.startswith(_TIFF_MAGIC):
            from wsipipe.slides.tiff import open_tiff

            if pyramid := open_tiff(path):
                return pyramid
    from wsipipe.slides.vendors import open_vendor

    return open_vendor(path)
