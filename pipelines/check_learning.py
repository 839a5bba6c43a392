"""Two checks that the networks can learn what they are meant to. All weights are thrown away.

python pipelines/check_learning.py overfit WSTS_FIRE   # each paper-size model fits one batch
python pipelines/check_learning.py covariates          # wind and terrain help, on simulations
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

import wfxr
from wfxr.cube.variables import WSTS_COVARIATES
from wfxr.cube.windows import features
from wfxr.evaluation.experiment import PAPER_MODELS
from wfxr.evaluation.metrics import average_precision
from wfxr.evaluation.protocol import score_windows, windows_for
from wfxr.evaluation.scores import Scores
from wfxr.models.registry import architecture
from wfxr.training.losses import batch_loss
from wfxr.training.recipe import SMALL
from wfxr.training.samples import Samples
from wfxr.training.windows import Windows


def overfit(path, names):
    cube = wfxr.open_wsts(path).load()
    listed = [features.Feature.of(name, attrs) for name, attrs in WSTS_COVARIATES.items()]
    fitted = features.fit(listed, [{name: cube[name].values for name in WSTS_COVARIATES}])
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print("model, million parameters, input, loss before, loss after, AP on the batch")
    for name in names:
        torch.manual_seed(0)
        steps = 200 if name in ("maskvit", "utae", "utae-resnet18") else 60
        stage = architecture(name).build(architecture(name).sizes["paper"], fitted)
        getattr(stage.network, "load_pretrained", lambda: None)()
        shape = {"history": stage.reads.days, "leads": stage.traits.leads, "size": 64}
        windows = Windows(
            wfxr.open_fires(cube), stage.reads.variables, placement="centroid", **shape
        )
        busiest = Samples(windows.subset(windows.index.nlargest(6, "recent")), stage, seed=0)
        batch = sorted((busiest[n] for n in range(6)), key=lambda sample: -np.nansum(sample[1]))[:2]
        x, target = (np.stack(part) for part in zip(*batch, strict=True))
        optimiser, losses = torch.optim.AdamW(stage.network.to(device).parameters(), 1e-3), []
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=steps)
        for _ in range(steps):
            loss = batch_loss(stage, *(torch.as_tensor(a, device=device) for a in (x, target)))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
        noise = np.random.default_rng(0).random((2, 2, 64, 64), "float32")
        probability = stage.probabilities(
            x, stage.gives, noise if stage.traits.always_samples else None
        )
        scored = np.isfinite(target)
        ap = average_precision(probability[scored], target[scored] == 1)
        size = sum(weights.numel() for weights in stage.network.parameters()) / 1e6
        print(
            f"{name}, {size:.1f}, {x.shape}, {losses[0]:.1f}, {losses[-1]:.2f}, {ap:.3f}",
            flush=True,
        )


def covariates():
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(60):
            year = 2020 if seed < 45 else 2021
            fire = wfxr.simulate(seed, days=9, size=80, start=f"{year}-08-01")
            wfxr.write_wsts(fire, Path(folder, f"wsts/{year}/fire_{seed}"))
        fires = wfxr.convert(Path(folder, "wsts"), Path(folder, "fires.zarr"))
        recipe = replace(
            SMALL, window=32, max_steps=600, epochs=2, validation_windows=128, workers=0
        )
        options = {"recipe": recipe, "settings": {"context_days": 1}, "progress": False}
        models = [
            replace(
                wfxr.train(fires.filter(years=[2020]), "joint", variables=names, **options),
                name=name,
            )
            for name, names in (("with covariates", None), ("fire alone", []))
        ]
        test, scores = fires.filter(years=[2021]), Scores()
        score_windows(scores, windows_for(test, models, None, 0), models, [("pixel", 0)])
        ap = scores.to_dataset("fire alone").sel(subset="all", metric="ap").squeeze()
        print("AP on simulated fires, and the paired gain over fire alone")
        print(
            ap[["value", "gain", "gain_low", "gain_high"]]
            .reset_coords(drop=True)
            .to_pandas()
            .dropna()
            .round(3)
        )

        print("How far the forecast's centre moves, in pixels east and north, when")
        cubes = [fire.cube().isel(time=slice(5)).load() for fire in test]
        for change, name, one, other in [
            ("the wind turns from east to west", "wind_direction", 90, 270),
            ("the wind turns from north to south", "wind_direction", 0, 180),
            ("the slope turns from facing east to west", "aspect", 90, 270),
            ("the slope turns from facing north to south", "aspect", 0, 180),
        ]:
            moves = [
                centre(c, models[0], name, other) - centre(c, models[0], name, one) for c in cubes
            ]
            south, east = np.mean(moves, axis=0)
            print(f"  {change}: {east:+.2f}, {-south:+.2f}")


def centre(cube, model, name, bearing):
    turned = cube.assign({name: cube[name].copy(data=np.full(cube[name].shape, bearing, "f4"))})
    return np.array(ndimage.center_of_mass(turned.fire.forecast(model).fire_probability.values[0]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("check", choices=["overfit", "covariates"])
    parser.add_argument("fire", nargs="?", help="a WSTS fire, to overfit")
    parser.add_argument("--models", nargs="+", default=[*PAPER_MODELS, "utae-resnet18"])
    args = parser.parse_args()
    overfit(args.fire, args.models) if args.check == "overfit" else covariates()
