"""How a network is optimised."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's: AdamW with cosine decay, for up to 100 epochs."""

    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = 1e-4
    weight_decay: float = 1e-2
    batch_size: int = 16  # for each device
    epochs: int = 100
    max_steps: int | None = None  # if given, these are spread over at most `epochs` epochs
    warmup_steps: int = 0
    patience: int = 10  # epochs without a better validation loss
    window: int = 64  # pixels; smaller ones suit only a network that tiles exactly
    augment: bool = True
    validation_windows: int = 4096
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] | None = None  # mixed on a GPU
    channels_last: bool = True
    compile: bool = False
    devices: int | None = None  # by default, every GPU
    workers: int | None = None  # loader processes; by default, one for each spare core up to 8
    seed: int = 0


PAPER = Recipe()
SMALL = Recipe(
    optimiser="muon",
    learning_rate=3e-3,
    epochs=10,
    max_steps=2000,
    warmup_steps=50,
    validation_windows=1024,
)
