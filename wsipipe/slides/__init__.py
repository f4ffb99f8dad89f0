"""One Slide over TIFF, OpenSlide, OME-Zarr and plain images."""
