"""Where pixels lie: boxes, grids, CRSs and regridding."""
