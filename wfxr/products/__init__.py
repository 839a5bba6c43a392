"""Writers: Zarr, COG, vectors, STAC and the archive."""
