"""How a network is optimised."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

from wfxr.errors import InputError, check_choice

Placement = Literal["front", "tiles", "centroid"]  # of windows; see `Windows`
Precision = Literal["32-true", "bf16-mixed", "16-mixed"]


@dataclass(frozen=True)
class Recipe:
    """How `train` optimises. The optimiser's defaults are the paper's: AdamW with cosine decay.

    The windows' are not, since a network that has only seen centred fires learns that the middle
    of a window burns. `Recipe(placement="centroid", augment=False)` takes the paper's windows too.

    Examples:
        >>> wfxr.Recipe(optimiser="muon", learning_rate=3e-3, max_steps=2000).batch_size
        16
    """

    optimiser: Literal["adamw", "muon", "one-cycle"] = "adamw"
    learning_rate: float = 1e-4
    weight_decay: float = 1e-2
    batch_size: int = 16  # for each device
    epochs: int = 100
    max_steps: int | None = None  # if given, these are spread over at most `epochs` epochs
    warmup_steps: int = 0
    patience: int = 10  # epochs without a better validation score
    window: int = 64  # pixels; smaller ones suit only a network that tiles exactly
    augment: bool = True  # shift, flip and turn each window; for an outlook, leave inputs out
    validation_windows: int = 4096
    precision: Precision | None = None  # by default, mixed on a GPU
    channels_last: bool = True
    compile: bool = False
    keep_best: Literal["loss", "ap"] = "loss"  # on the validation fires; AP is pooled
    device: str | None = None  # cpu, cuda, cuda:N or mps; by default CUDA if there is any
    devices: int | None = None  # by default, every GPU
    workers: int | None = None  # loader processes; by default one a spare core, where they fork
    seed: int = 0
    placement: Placement = "front"  # as for `WindowDataset`

    def __post_init__(self) -> None:
        for name in ("optimiser", "keep_best", "placement"):
            check_choice(name, getattr(self, name), get_args(Recipe.__annotations__[name]))
        check_choice("precision", self.precision, [*get_args(Precision), None])


def deciding(recipe: Recipe) -> dict[str, Any]:
    """The settings that decide a run's result: all but where it takes place."""
    return {key: value for key, value in asdict(recipe).items() if key not in ("workers", "device")}


def amended(recipe: Recipe, **changes: Any) -> Recipe:
    """The recipe with those of the changes that are not None."""
    recipe = replace(recipe, **{key: value for key, value in changes.items() if value is not None})
    if recipe.max_steps is not None and recipe.max_steps < 1:
        raise InputError(f"max_steps must be at least 1, not {recipe.max_steps}.")
    return recipe


PAPER = Recipe()
SMALL = Recipe(
    optimiser="muon",
    learning_rate=3e-3,
    epochs=10,
    max_steps=2000,
    warmup_steps=50,
    validation_windows=1024,
)
