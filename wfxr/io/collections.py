from wfxr.cube.fire import Fires
Data = object
def open_fires(d): return d
