"""Pretrained weights, from a hub or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from wfxr.errors import ModelError


def placement() -> tuple[str, Any]:
    """The device, and the precision that suits it."""
    return ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)


@contextmanager
def loading(name: str, option: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ModelError(f"{name} needs another library. {_gist(error)}") from None
    except (OSError, ValueError) as error:
        raise ModelError(
            f"The weights {name} cannot be loaded. Check the name and the connection, or download "
            f"them and pass their folder as {option}. The cause: {_gist(error)}"
        ) from None


def _gist(error: Exception) -> str:
    return " ".join(str(error).split()).partition(". ")[0][:300]
