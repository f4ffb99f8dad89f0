"""Joining Parquet files, or changing a few columns of one, without decoding the rest."""
