import numpy as np
import pandas as pd
import pytest

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="package")
def cluster():
    """Two worker processes of one thread each, on loopback."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    listening = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options, **listening) as own:
        yield own


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as own:
        own.wait_for_workers(2, timeout=60)
        yield own


@pytest.fixture
def tables(rng):
    """Two tables with each kind of column, which differ in one."""

    def table(rows, shift):
        return pd.DataFrame(
            {
                "id": np.arange(rows),
                "mass": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(shift, 1, rows)),
                "island": rng.choice(["Biscoe", "Dream", None], rows),
                "alive": rng.random(rows) < 0.5,
                "site": rng.integers(40, size=rows),
                "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows), "min"),
            }
        )

    return table(900, 0.0), table(700, 0.5)


@pytest.fixture
def assert_same_report():
    """A function that checks two reports, as parsed JSON, for equality to rounding."""

    def check(found, expected):
        if isinstance(expected, dict):
            assert found.keys() == expected.keys()
            found, expected = list(found.values()), list(expected.values())
        if isinstance(expected, list):
            for pair in zip(found, expected, strict=True):
                check(*pair)
        elif isinstance(expected, float):
            assert found == pytest.approx(expected, rel=1e-4, abs=1e-9)
        else:
            assert found == expected

    return check
