"""Train the bundled models on the wildfires in a folder of FIRMS files.

    python pipelines/train_bundled.py FOLDER --gaps gaps.csv --out runs/bundled

Writes a model file for each architecture, and `default` and `two-stage` as they are shipped in
wfxr/models/weights. Run it again to resume.
"""

import argparse
import copy
from dataclasses import replace
from pathlib import Path

import wfxr
from wfxr.cube.splits import split_by_ground
from wfxr.io.wildfires import BRIEF_BURNS
from wfxr.training.recipe import SMALL

PAPER_MODELS = {"maskunet": 2000, "utae": 1200, "maskcvae": 1500, "maskvit": 2500, "maskd3pm": 1500}
JOINT = replace(
    SMALL, precision="bf16-mixed", validation_windows=2048, weight_decay=0.05, workers=0
)
# Small windows hold more front for the same work. Full ones then teach it the wider view, in two
# runs whose weights are averaged.
FIRST = replace(JOINT, window=40, batch_size=32, max_steps=9000)
SECOND = replace(JOINT, batch_size=32, max_steps=1400, epochs=2, learning_rate=1e-3)
CALIBRATION_ONLY = replace(JOINT, max_steps=1, learning_rate=0, validation_windows=4096)


def averaged(models):
    model, weights = copy.deepcopy(models[0]), [m.forecaster.network.state_dict() for m in models]
    mean = {name: sum(each[name] for each in weights) / len(weights) for name in weights[0]}
    model.forecaster.network.load_state_dict(mean)
    return model


def split(folder, gaps):
    """Training and validation fires, on separate ground."""
    return split_by_ground(wfxr.open_fires(folder, gaps=gaps, brief_burns=BRIEF_BURNS))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder")
    parser.add_argument("--gaps", help="a table of file and date: days that are incomplete")
    parser.add_argument("--out", type=Path, default=Path("runs/bundled"))
    parser.add_argument("--models", nargs="+", default=["default", *PAPER_MODELS])
    args = parser.parse_args()
    training, validation = split(args.folder, args.gaps)
    print(f"{len(training)} fires to train on, {len(validation)} to validate on")

    def train(name, architecture, recipe, start_from=None):
        path = args.out / f"{name}.safetensors"
        if not path.exists():
            options = {"recipe": recipe, "start_from": start_from, "run_dir": args.out / name}
            wfxr.train(training, architecture, validation=validation, **options).save(path)
        return wfxr.load_model(path)

    def tuned(seed):
        return train(
            f"joint_2_{seed}", "joint", replace(SECOND, seed=seed), train("joint_1", "joint", FIRST)
        )

    for name in args.models:
        if name == "default":
            train(name, "joint", CALIBRATION_ONLY, averaged([tuned(1), tuned(2)]))
        elif name.startswith("joint_2_"):  # so that the two runs can go side by side
            tuned(int(name[-1]))
        else:
            train(name, name, replace(SMALL, max_steps=PAPER_MODELS[name], workers=0))
    stages = [args.out / f"{name}.safetensors" for name in ("maskunet", "utae")]
    if all(path.exists() for path in stages):
        wfxr.load_model(stages).save(args.out / "two-stage.safetensors", overwrite=True)


if __name__ == "__main__":
    main()
