import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rdata
import torch
import xarray as xr

import wfxr
from wfxr import imputation
from wfxr.imputation.fit import year_splits
from wfxr.imputation.record import Record
from wfxr.imputation.results import quantile
from wfxr.training.optimisers import optimise


def as_table(ds):
    table = ds.drop_vars(["spatial_ref", "in_region"]).to_dataframe().dropna(subset="heat")
    table = table.reset_index().rename(columns={"x": "lon", "y": "lat", "cnt": "CNT", "ba": "BA"})
    return table.assign(year=table.time.dt.year, month=table.time.dt.month).drop(columns="time")


def test_the_default_beats_climatology_and_keeps_what_was_seen(whole, records, imputer):
    result = records.fire.impute(imputer)
    ours, plain = (imputation.score(r, whole) for r in (result, records.fire.impute("climatology")))
    assert ours["total"] < 0.9 * plain["total"]
    seen, outside = records.cnt.notnull(), records.in_region == 0
    assert result.cnt_median.where(seen).equals(records.cnt.astype("float32"))
    assert (result.cnt_cdf == (records.cnt <= result.cnt_threshold)).where(seen, True).all()
    assert (result.ba_cdf.isnull() == outside).all()
    assert not ((result.ba_low > result.ba_median) | (result.ba_median > result.ba_high)).any()
    covered = ((result.cnt_low <= whole.cnt) & (whole.cnt <= result.cnt_high)).where(
        ~seen & ~outside
    )
    assert 0.85 < covered.mean() < 1


def test_the_score_of_a_case_worked_by_hand(whole):
    truth = whole.isel(time=[0], y=[4, 5], x=[4, 5]).copy(deep=True)
    truth.cnt[:] = 1
    hidden = truth.copy(deep=True)
    hidden.cnt[0, 0, 0] = np.nan
    result = hidden.fire.impute("climatology")
    result.cnt_cdf[0, :2, 0, 0] = [0.25, 0.5]
    weight = [1 - (1 + (u + 1) ** 2 / 1000) ** -0.25 for u in (0, 1, 100)]
    expected = (weight[0] * 0.25**2 + weight[1] * 0.5**2) / weight[2]
    assert imputation.score(result, truth) == pytest.approx(
        {"cnt": expected, "ba": 0, "total": expected}
    )


def test_quantiles_are_read_off_the_cdf():
    cdf, thresholds = np.array([0.3, 0.4, 0.6])[None, :, None, None], np.array([0, 9, 999])
    found = [quantile(cdf, thresholds, level, 99_999).item() for level in (0.2, 0.5, 0.8)]
    assert found == pytest.approx([0, 99, 9999])


def test_members_are_weighted_by_their_likelihood(records, imputer):
    class Fixed(torch.nn.Module):
        rehides = False
        inputs = staticmethod(lambda record, step, *_: record.covariates[step])

        def __init__(self, value, likelihood):
            super().__init__()
            self.answer = torch.full((1, 2, 28, 9, 9), value), torch.tensor([likelihood]).log()

        def predict(self, *_):
            return self.answer

    cdf = replace(imputer, networks=[Fixed(0.0, 0.01), Fixed(1.0, 0.03)]).cdf(records)
    assert cdf[7] == pytest.approx(0.75)


def test_every_year_validates_before_any_does_twice(records):
    splits = year_splits(Record.of(records, {}), 5, seed=0)
    assert sorted(np.ravel(splits[:4])) == list(range(2000, 2008)) and len(splits) == 5


def test_one_cycle_has_the_papers_rates():
    recipe = imputation.cmiwae.PAPER
    adam, schedule = optimise([torch.zeros(1, requires_grad=True)], recipe, 100)
    rates = []
    for _ in range(100):
        rates.append(adam.param_groups[0]["lr"])
        adam.step(), schedule.step()
    assert [rates[0], max(rates), rates[-1]] == pytest.approx([1.2e-4, 3e-3, 3e-5])


@pytest.mark.parametrize("name", ["neighbours", "cmiwae"])
def test_a_saved_model_gives_the_same_result_whatever_the_layout(records, name, tmp_path):
    settings = {"test_samples": 4} if name == "cmiwae" else {}
    model = imputation.train(records, name, members=2, max_steps=3, settings=settings)
    model.save(path := tmp_path / "model.safetensors")
    turned = records.isel(y=slice(None, None, -1)).transpose("x", "time", "y").chunk()
    xr.testing.assert_equal(turned.fire.impute(path), records.fire.impute(model))
    assert repr(wfxr.load_model(path)) == repr(model) and "simulated" in repr(model)
    with pytest.raises(wfxr.WfxrError, match="holds an imputer"):
        wfxr.simulate(size=32).fire.forecast(path)


def test_a_model_takes_a_part_of_its_grid_but_no_other_ground(records, imputer):
    assert records.isel(x=slice(2, 7)).fire.impute(imputer).cnt_median[:, 4].notnull().all()
    with pytest.raises(wfxr.WfxrError, match="lie elsewhere"):
        records.assign_coords(x=records.x - 3).fire.impute(imputer)
    with pytest.raises(wfxr.WfxrError, match="earlier tables"):
        records.sel(time="2004").fire.impute(imputer)
    with pytest.raises(wfxr.WfxrError, match="units"):
        records.assign(heat=records.heat + 273).fire.impute(imputer)
    with pytest.raises(wfxr.WfxrError, match="lack the covariate heat"):
        records.drop_vars("heat").fire.impute(imputer)


def test_large_counts_get_thresholds_that_reach_them(records):
    result = records.assign(cnt=records.cnt * 100).fire.impute("climatology")
    assert result.cnt_threshold[-1] == 10_000 and result.ba_threshold[-1] == 100_000
    assert result.cnt_median.where(records.cnt.isnull()).max() > 500


def test_any_recipe_will_do(records):
    assert (
        len(
            imputation.train(
                records, members=1, recipe=wfxr.Recipe(max_steps=2, workers=0)
            ).networks
        )
        == 1
    )


def test_fires_without_an_area_are_learned_or_refused(records):
    rounded = records.assign(ba=records.ba.round(-1))
    with pytest.raises(wfxr.WfxrError, match="exactly where"):
        imputation.train(rounded, "cmiwae")
    result = rounded.fire.impute(imputation.train(rounded, members=1, max_steps=20))
    assert result.ba_cdf[:, 0].where(rounded.ba.isnull() & (rounded.cnt > 0)).mean() > 0.2


def test_the_command_writes_a_store_a_model_and_a_submission(run, whole, records, tmp_path):
    table = as_table(records).sample(frac=1, random_state=0)
    table.to_csv(path := tmp_path / "records.csv", index=False)
    as_table(whole).to_csv(truth := tmp_path / "whole.csv", index=False)
    store, matrices = tmp_path / "cdf.zarr", tmp_path / "entry.RData"
    options = "--members", 1, "--max-steps", 5, "--submission", matrices, "--truth", truth
    status, text, _ = run("impute", path, "--out", store, "--table", tmp_path / "t.csv", *options)
    assert status == 0 and "climatology" in text and (tmp_path / "cdf.png").exists()
    result = xr.open_zarr(store, decode_coords="all").load()
    rows = table[table.BA.isna()]
    places = {
        "time": pd.to_datetime(rows[["year", "month"]].assign(day=1)),
        "x": rows.lon,
        "y": rows.lat,
    }
    expected = result.ba_cdf.sel({k: xr.DataArray(v.values, dims="row") for k, v in places.items()})
    np.testing.assert_array_equal(rdata.read_rda(matrices)["prediction_ba"], expected)
    filled = pd.read_csv(tmp_path / "t.csv")
    np.testing.assert_allclose(filled[["lon", "month", "ba"]], table[["lon", "month", "BA"]])
    assert filled.ba_median.notna().all() and result.rio.crs == "EPSG:4326"
    assert "exists" in run("impute", path, "--out", store)[2]
    run("impute", path, "--out", tmp_path / "again.zarr", "--model", tmp_path / "cdf.safetensors")
    xr.testing.assert_equal(
        xr.open_zarr(tmp_path / "again.zarr").ba_cdf, xr.open_zarr(store).ba_cdf
    )
    assert "Monthly records: 77 cells" in run("info", path)[1]


def test_without_a_truth_the_command_scores_values_that_it_hid_anew(run, records, tmp_path):
    as_table(records).to_csv(path := tmp_path / "records.csv", index=False)
    status, text, _ = run("impute", path, "--out", tmp_path / "a.zarr", "--model", "climatology")
    count, total = re.search(r"on (\d+) seen values.*? total ([\d.]+)", text, re.DOTALL).groups()
    assert status == 0 and int(count) > 50 and float(total) > 1  # a seen value would score 0
    stored = xr.open_zarr(tmp_path / "a.zarr")
    assert stored.cnt.count() == records.cnt.count()


@pytest.mark.parametrize("option", [("--members", 2), ("--max-steps", 2), ("--size", "paper")])
def test_an_option_that_would_be_ignored_is_refused(run, records, tmp_path, option):
    as_table(records).to_csv(path := tmp_path / "records.csv", index=False)
    status, _, error = run("impute", path, "--out", tmp_path / "a.zarr", "--model", "glm", *option)
    assert status == 1 and f"{option[0]} would have no effect" in error


def test_the_recipe_scores_every_variant(run_recipe, whole, records, tmp_path):
    as_table(records).to_csv(path := tmp_path / "records.csv", index=False)
    as_table(whole).to_csv(truth := tmp_path / "whole.csv", index=False)
    run_recipe("imputation_table.py", path, "--truth", truth, "--out", tmp_path, "--max-steps", 2)
    totals = pd.read_csv(tmp_path / "scores.csv", index_col=0).total
    expected = imputation.score(records.fire.impute("climatology"), whole)["total"]
    assert totals.nunique() == 7 and totals["climatology"] == pytest.approx(expected, abs=0.1)
