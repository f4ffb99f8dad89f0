"""The file name endings by which each kind of input is found in a folder."""

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
SLIDE_SUFFIXES = (
    *PICTURE_SUFFIXES,
    *(".svs", ".btf", ".tf2", ".tf8", ".qptiff", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu"),
    *(".svslide", ".czi", ".dcm", ".zarr", ".jp2", ".j2k", ".avs"),
)
"""What `Slide.open` reads."""

IMAGE_SUFFIXES = (*SLIDE_SUFFIXES, ".ome.zarr", ".ome.tif", ".ome.tiff")
"""What annotations may have been drawn on."""

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
LABEL_SUFFIXES = (".png", ".tif", ".tiff", ".npy")
OUTLINE_SUFFIXES = (
    *(".json", ".geojson", ".json.gz", ".geojson.gz", ".xml"),
    *(".annotations", ".ndpa", ".roi", ".zip"),
)
SHAPE_SUFFIXES = OUTLINE_SUFFIXES + TABLE_SUFFIXES
"""Files that can only be annotations, unlike label images."""
ANNOTATION_SUFFIXES = SHAPE_SUFFIXES + LABEL_SUFFIXES
