"""What wfxr raises when the fault lies in what it was given."""


class WfxrError(Exception):
    """Base class. The message says what was found, what was expected and what to do."""


class InputError(WfxrError, ValueError):
    """A file, URL or option cannot be used."""


class CubeError(WfxrError, ValueError):
    """A dataset lacks what an operation needs."""


class ModelError(WfxrError, ValueError):
    """A model cannot be loaded, or does not fit the cube."""


class OutputError(WfxrError, OSError):
    """A product cannot be written where it was asked for."""
