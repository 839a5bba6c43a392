"""How a run uses the machine: its devices, their precision, and the loader's processes."""

import multiprocessing
import os
import subprocess
import sys
from typing import Any

import torch
from dask.system import CPU_COUNT
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch.utils.data import DataLoader, Dataset

from wfxr.errors import InputError
from wfxr.models.devices import resolve
from wfxr.training.recipe import Recipe

PRINT_OLDEST_GPU = """from torch import cuda
print(min(map(cuda.get_device_capability, range(cuda.device_count())))[0])"""


def device_count(recipe: Recipe) -> int:
    """The devices that train: every GPU, unless the recipe names one or gives a number."""
    return recipe.devices or (torch.cuda.device_count() if resolve(recipe.device) == "cuda" else 1)


def trainer_options(recipe: Recipe) -> dict[str, Any]:
    kind, _, number = resolve(recipe.device).partition(":")
    count = device_count(recipe)
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        raise InputError("wfxr starts a process for each GPU by itself. Give srun --ntasks=1.")
    # Spawned rather than relaunched, so that one process goes on to calibrate and save.
    can_fork = "ipykernel" in sys.modules and not torch.cuda.is_initialized()
    strategy = "auto" if count == 1 else "ddp_notebook" if can_fork else "ddp_spawn"
    return {
        "accelerator": kind,
        "devices": [int(number) + n for n in range(count)] if number else count,
        "strategy": strategy,
        "precision": recipe.precision or (_mixed(strategy) if kind == "cuda" else "32-true"),
        # SLURM's environment would give all the processes of one task the same rank.
        "plugins": [LightningEnvironment()],
    }


def loader(
    samples: Dataset, batch_size: int, workers: int | None, trainer: Trainer | None, **options: Any
) -> DataLoader:
    """A loader whose processes and memory suit the trainer's devices."""
    workers = loader_workers(workers, trainer.num_devices if trainer else 1)
    is_on_gpu = trainer is not None and trainer.strategy.root_device.type == "cuda"
    options |= {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": is_on_gpu}
    return DataLoader(samples, batch_size, **options)


def loader_workers(asked: int | None, devices: int = 1) -> int:
    """The number of workers: one for each spare core, unless they would import a user's script.

    The cores are those that this process may use, which under SLURM or in a container are fewer
    than the machine's.
    """
    method = multiprocessing.get_start_method(allow_none=True)
    forks = (method or multiprocessing.get_all_start_methods()[0]) == "fork"
    return (CPU_COUNT - 1) // devices * forks if asked is None else asked


def _mixed(strategy: str) -> str:
    """GPUs before Ampere only emulate bf16. Asking starts CUDA, after which no process may fork."""
    if strategy == "ddp_notebook":
        oldest = int(subprocess.check_output([sys.executable, "-c", PRINT_OLDEST_GPU]))
    else:
        oldest, _ = min(map(torch.cuda.get_device_capability, range(torch.cuda.device_count())))
    return "bf16-mixed" if oldest >= 8 else "16-mixed"
