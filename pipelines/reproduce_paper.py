"""The two-stage paper's experiment, from nothing to its tables and figures.

    python pipelines/reproduce_paper.py runs/paper                # all of WSTS; needs a GPU
    python pipelines/reproduce_paper.py runs/paper --folds wsts   # WSTS's own 12 folds
    python pipelines/reproduce_paper.py runs/quick --quick        # simulated fires, in a minute

Every step is kept, so the same command resumes.
"""

import argparse
from pathlib import Path

import wfxr
from wfxr.evaluation.experiment import PAPER_MODELS, cross_validate
from wfxr.evaluation.report import headline, write_report

QUICK = {
    "recipe": wfxr.Recipe(batch_size=2, max_steps=2, validation_windows=2, workers=0),
    "conditions": [("pixel", 0), ("pixel", 0.3), ("block", 0.8)],
    "progress": False,
}


def simulate_wsts(root, years):
    for seed, year in enumerate(2 * years):
        if not (folder := root / f"{year}/fire_{seed}").exists():
            wfxr.write_wsts(wfxr.simulate(seed, days=6, size=64, start=f"{year}-08-01"), folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, help="WSTS or its converted store, if you have it")
    parser.add_argument("--folds", choices=["year", "wsts"], default="year")
    parser.add_argument("--models", nargs="+", default=PAPER_MODELS)
    parser.add_argument("--size", choices=["paper", "small"], default="paper")
    parser.add_argument("--quick", action="store_true", help="try every step; the scores are noise")
    args = parser.parse_args()

    data, store = args.data or args.out / "wsts", args.out / "wsts.zarr"
    if data.suffix == ".zarr":
        store = data
    elif not store.exists():
        if args.quick and not args.data:
            simulate_wsts(data, [2020, 2021] if args.folds == "year" else [2019, 2020, 2021])
        elif not args.data:
            wfxr.fetch_wsts(
                data, progress=lambda done, total: print(f"{done / total:.1%}", end="\r")
            )
        wfxr.convert(data, store)
    options = QUICK if args.quick else {"size": args.size}
    results = cross_validate(store, args.models, args.out / "models", folds=args.folds, **options)
    write_report(results, args.out / args.folds, overwrite=True)
    print(headline(results), f"See {args.out / args.folds / 'report.html'}", sep="\n")


if __name__ == "__main__":
    main()
