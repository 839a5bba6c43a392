"""The model file: safetensors, with a JSON description in the header. Nothing in it is run."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from wfxr.errors import ModelError
from wfxr.io.staging import LocalPath, write_file

FORMAT_VERSION = 2
KINDS = {
    "stages": "a reconstructor or forecaster",
    "imputer": "an imputer of monthly records",
    "painter": "a painter of burn scars",
}
MAX_SETTING = 4096  # no width or depth comes near this; a file that asks for more is refused
DAMAGE = (SafetensorError, LookupError, TypeError, ValueError, ArithmeticError, AttributeError)

Weights = dict[str, Tensor]
Network = TypeVar("Network", bound=nn.Module)


def write(
    path: LocalPath, kind: str, description: Any, networks: Iterable[nn.Module], *, overwrite: bool
) -> None:
    weights = nn.ModuleList(networks).state_dict()  # each name starts with its network's number
    layout = torch.contiguous_format
    tensors = {name: each.cpu().clone(memory_format=layout) for name, each in weights.items()}
    header = {"format_version": FORMAT_VERSION, "sha256": checksum(tensors), kind: description}
    metadata = {"wfxr": json.dumps(header, separators=(",", ":"))}
    write_file(path, save(tensors, metadata), overwrite=overwrite)


@contextmanager
def read(path: LocalPath, kind: str) -> Iterator[tuple[Any, dict[int, Weights]]]:
    """Yield the description and each network's weights. What fails on them is the file's fault."""
    if (found := kind_of(path)) != kind:
        raise ModelError(f"{path}: it holds {KINDS[found]}, not {KINDS[kind]}.")
    with _opened(path) as (file, header):
        weights: dict[int, Weights] = defaultdict(dict)
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if header["format_version"] > 1 and header["sha256"] != checksum(tensors):
            raise ModelError("it is damaged: its weights do not match their checksum.")
        for key, tensor in tensors.items():
            number, _, name = key.partition(".")
            weights[int(number)][name] = tensor
            if not tensor.isfinite().all():
                raise ModelError("it is damaged: some weights are not finite.")
        yield header[kind], weights


def kind_of(path: LocalPath) -> str:
    with _opened(path) as (_, header):
        (kind,) = header.keys() & KINDS
        return kind


def restore(build: Callable[[], Network], settings: Mapping[str, Any], weights: Weights) -> Network:
    """The network that `build` makes from `settings`, with these weights."""
    for value in settings.values():
        sizes = [n for n in (value if isinstance(value, list) else [value]) if type(n) is int]
        if sum(map(abs, sizes)) > MAX_SETTING:
            raise ModelError(f"its settings are past the limit of {MAX_SETTING}.")
    with torch.device("meta"):  # check the shapes before any memory is spent on them
        build().load_state_dict(weights, assign=True)
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        network = build()
        network.load_state_dict(weights)
    return network.eval()


def local(source: object) -> str:
    if "://" in str(source):
        raise ModelError("A model is loaded from a local file, not from a URL. Download it first.")
    return str(source)


def checksum(tensors: Weights) -> str:
    digest = hashlib.sha256()
    for _, tensor in sorted(tensors.items()):
        digest.update(tensor.flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


@contextmanager
def _opened(path: LocalPath) -> Iterator[tuple[Any, dict[str, Any]]]:
    if not Path(local(path)).is_file():
        raise ModelError(f"{path}: no such model file.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["wfxr"])
            if header["format_version"] > FORMAT_VERSION:
                raise ModelError(f"its format, {header['format_version']}, needs a newer wfxr.")
            yield file, header
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    except (*DAMAGE, RuntimeError, AssertionError):
        raise ModelError(f"{path}: not a wfxr model file, or a damaged one.") from None
