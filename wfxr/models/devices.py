"""Where a network runs. A model's own weights stay on the CPU, so that it can be sent anywhere."""

import copy
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import nn

from wfxr.errors import ModelError

Network = TypeVar("Network", bound=nn.Module)
CORES = torch.get_num_threads()
_LOCK, _USERS_NETWORK = threading.Lock(), threading.RLock()
_READY: WeakKeyDictionary[nn.Module, dict[str, tuple[int, nn.Module | None]]] = WeakKeyDictionary()
_PRECISIONS: list[str] = []  # one for each thread at work; the first is the user's own


def check_name(device: str | None) -> None:
    if device is not None and not re.fullmatch(r"cpu|mps|cuda(:\d+)?", str(device)):
        raise ModelError(f"The device is cpu, cuda, cuda:N or mps, not {device!r}.")


def resolve(device: str | None) -> str:
    """The device to run on: by default the first CUDA GPU, if its driver works, or else the CPU."""
    check_name(device)
    gpus = torch.cuda.device_count()
    if device is None:
        may_fork = gpus > 1 and "ipykernel" in sys.modules  # which asking the driver would prevent
        return "cuda" if may_fork or (gpus and torch.cuda.is_available()) else "cpu"
    kind, _, number = str(device).partition(":")
    lacks_gpu = kind == "cuda" and int(number or 0) >= gpus
    if lacks_gpu or (kind == "mps" and not torch.backends.mps.is_available()):
        raise ModelError(f"There is no device {device} here. Pass --device cpu (device='cpu').")
    return str(device)


def ready(network: Network, device: str) -> Network:
    """The network as it predicts: itself on the CPU, and elsewhere a copy that is kept."""
    with _LOCK, torch.inference_mode(False):
        version = sum(weights._version for weights in network.parameters())
        known = _READY.setdefault(network, {})
        if network.training or known.get(device, [None])[0] != version:
            placed = network.eval() if device == "cpu" else copy.deepcopy(network.eval())
            placed.to(device, memory_format=quickest_layout(network))  # type: ignore[call-overload]
            known[device] = version, None if placed is network else placed
        return network if (held := known[device][1]) is None else held  # type: ignore[return-value]


def quickest_layout(network: nn.Module) -> torch.memory_format:
    """Channels last, which torch refuses for 3-D convolutions."""
    is_flat = all(weights.ndim != 5 for weights in network.parameters())
    return torch.channels_last if is_flat else torch.preserve_format


@contextmanager
def full_precision() -> Iterator[None]:
    """TF32 would make a result depend on the shape of its batch. The switch is the whole
    process's, so the first thread in turns it off, and the last one out puts it back.
    """
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    with _LOCK:
        _PRECISIONS.append(convolutions.fp32_precision)
        convolutions.fp32_precision = "ieee"
    try:
        yield
    finally:
        with _LOCK:
            convolutions.fp32_precision = _PRECISIONS.pop()


@contextmanager
def taking_turns(network: nn.Module) -> Iterator[None]:
    """A user's module may keep state on itself, as recurrent ones often do. So it runs in one
    thread at a time, with all the cores.
    """
    if all(type(part).__module__.startswith(("wfxr.", "torch.")) for part in network.modules()):
        yield
    else:
        is_main = threading.current_thread() is threading.main_thread()
        with _USERS_NETWORK, torch_threads(torch.get_num_threads() if is_main else CORES):
            yield


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
