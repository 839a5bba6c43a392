"""The table of docs/imputation.md: baselines, CMIWAE's variants, and the default imputer.

    python pipelines/imputation_table.py masked.csv --truth whole.csv --out runs/imputation

Run it again to resume.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd

import wfxr
from wfxr import imputation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="Records with gaps.")
    parser.add_argument("--truth", nargs="+", required=True, help="The same without gaps.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--size", default="small", help="CMIWAE's size.")
    parser.add_argument("--max-steps", type=int)
    parser.add_argument("--neighbours", help="A model file, in place of training one.")
    args = parser.parse_args()
    records, truth = wfxr.open_records(args.table), wfxr.open_records(args.truth, covariates=[])

    def score(model):
        return pd.Series(imputation.score(records.fire.impute(model), truth))

    def row(model):
        alone = [score(replace(model, networks=[network])).total for network in model.networks]
        return {**score(model), "one_model": sum(alone) / len(alone)}

    rows = {name: dict(score(name)) for name in ("glm", "climatology")}
    for observation, skips in product(("binned", "lognormal"), (True, False)):
        name = f"cmiwae_{observation}{'' if skips else '_no_skips'}"
        model = imputation.train(
            records,
            "cmiwae",
            size=args.size,
            max_steps=args.max_steps,
            settings={"observation": observation, "skips": skips},
            run_dir=args.out / name,
        )
        rows[name] = row(model)
        print(name, rows[name], flush=True)
    options = {"max_steps": args.max_steps, "run_dir": args.out / "neighbours"}
    model = wfxr.load_model(args.neighbours) if args.neighbours else None
    rows["neighbours"] = row(model or imputation.train(records, **options))
    table = pd.DataFrame(rows).T.round(1)
    table.to_csv(args.out / "scores.csv")
    print(table.to_string())


if __name__ == "__main__":
    main()
