"""Tiles on arrays, and scenes on Dask."""
