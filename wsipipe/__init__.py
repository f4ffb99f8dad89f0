"""Segment and count the nuclei of whole slides, and prepare annotations, on Dask."""

__version__ = "0.1.0"
