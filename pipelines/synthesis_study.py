"""The figures of docs/synthesis.md: the painter on held-out fires, and whether its tiles help.

    python pipelines/synthesis_study.py burn --same-ground FIRE,FIRE --out runs/synthesis

Run it again to resume. `painter.safetensors`, trained on all fires, is the bundled painter.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd

from wfxr import synthesis
from wfxr.io.sheets import write_csv
from wfxr.synthesis.unet import RECIPE


def leave_each_fire_out(tiles, recipe, out):
    tables = {}
    for fire in tiles.fires:
        others, test = tiles.split([fire])
        painter = synthesis.train(others, recipe=recipe, run_dir=out / "painters")
        tables[fire] = synthesis.score(test, [painter], synthesis.Palette.of(others))
    return pd.concat(tables, names=["fire"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--same-ground", action="append", default=[])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--max-steps", type=int, default=RECIPE.max_steps)
    args = parser.parse_args()
    groups = [group.split(",") for group in args.same_ground]
    scenes = synthesis.open_scenes(args.scenes, same_ground=groups)
    tiles, recipe = scenes.with_post().tiles(), replace(RECIPE, max_steps=args.max_steps)
    painter = synthesis.train(tiles, recipe=recipe, run_dir=args.out / "painters")
    painter.save(args.out / "painter.safetensors", overwrite=True)

    scores = leave_each_fire_out(tiles, recipe, args.out)
    write_csv(scores.reset_index(), args.out / "held_out.csv", overwrite=True)
    shares = tiles.table["fire"].value_counts(normalize=True)
    overall = scores.mul(shares, axis=0, level="fire").groupby("method", sort=False).sum()
    print(overall.round(2).to_string(), scores["scar_mae"].unstack().round(1).to_string(), sep="\n")

    trials = synthesis.usefulness(
        scenes, seeds=range(args.seeds), recipe=recipe, run_dir=args.out / "segmenters"
    )
    write_csv(trials, args.out / "segmenter.csv", overwrite=True)
    print(synthesis.summarise_trials(trials).round(3).to_string())


if __name__ == "__main__":
    main()
