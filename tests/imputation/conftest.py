import pytest

from wfxr import imputation


@pytest.fixture(scope="session")
def whole():
    return imputation.simulate_records(years=8, size=9)


@pytest.fixture(scope="session")
def records(whole):
    return imputation.hide_values(whole, [2001, 2004, 2006])


@pytest.fixture(scope="session")
def imputer(records):
    return imputation.train(records, members=2, max_steps=60)
