"""Starting Dask workers, here or elsewhere, and keeping them fed. `jobs.cluster` is the way in."""
