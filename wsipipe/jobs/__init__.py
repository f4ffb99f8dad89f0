"""Work on Dask: clusters, the slide graph, the per-image map and resuming."""
