"""What every real row obeys holds in new rows, even from a network that has learnt nothing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mercer.torch import MMDGenerator

ROWS = 900

pytestmark = pytest.mark.usefixtures("quick_fits")


@pytest.fixture
def imitate(tmp_path, rng):
    """New rows, by way of a saved generator. A column of noise lets them differ from real ones."""

    def new_rows(table, max_steps=1, count=3000):
        table = table.assign(noise=rng.normal(size=len(table)))
        generator = MMDGenerator(max_steps=max_steps, batch_size=128, random_state=0)
        generator.fit(table).save(tmp_path / "model")
        rows = MMDGenerator.load(tmp_path / "model").sample(count)
        assert len(rows) == count
        return rows.drop(columns="noise")

    return new_rows


def days(offsets):
    return pd.Series(pd.Timestamp("2021-01-01") + pd.to_timedelta(offsets, "D"))


def combinations(table):
    return set(table.astype(object).fillna("").itertuples(index=False))


@pytest.mark.parametrize("towns", [12, 90])
def test_a_town_keeps_its_region_its_country_and_its_tax(towns, imitate, rng):
    town = rng.integers(towns, size=ROWS)
    table = pd.DataFrame({"country": [f"c{one % 3}" for one in town], "zip": 10_000 + town**2})
    table = table.assign(town=[f"t{one}" for one in town], region=[f"r{one % 6}" for one in town])
    table["tax"] = rng.uniform(5, 25, towns).round(1)[town]
    rows = imitate(table)
    assert combinations(rows) == combinations(table)
    shares = [one.country.value_counts(normalize=True).sort_index() for one in (rows, table)]
    np.testing.assert_allclose(*shares, atol=0.04)


def test_a_rule_holds_beside_blanks(imitate, rng):
    town = rng.integers(12, size=ROWS)
    table = pd.DataFrame({"town": [f"t{one}" for one in town], "country": town // 3})
    rows = imitate(table := table.mask(rng.random(table.shape) < 0.1))
    assert combinations(rows.dropna()) == combinations(table.dropna())
    np.testing.assert_allclose(rows.isna().mean(), table.isna().mean(), atol=0.03)


def test_what_depends_on_a_country_still_does_when_its_towns_are_many(imitate, rng):
    town = rng.integers(150, size=ROWS)
    table = pd.DataFrame({"town": [f"t{one}" for one in town], "abroad": town % 2})
    rows = imitate(table.assign(fare=rng.normal(5 * table.abroad)), max_steps=150)
    assert combinations(rows[["town", "abroad"]]) <= combinations(table)
    assert rows.fare.corr(rows.abroad) > 0.75


def test_bands_conversions_and_the_calendar_follow_their_column(imitate, rng):
    table = pd.DataFrame({"celsius": rng.normal(15, 8, ROWS).round(2)})
    table["fahrenheit"] = (1.8 * table.celsius + 32).round(3)
    table["feel"] = np.array(["icy", "mild", "hot"])[np.digitize(table.celsius, [0, 25])]
    table["day"] = day = days(rng.integers(2000, size=ROWS))
    rows = imitate(table.assign(weekday=day.dt.day_name(), quarter=day.dt.quarter, y=day.dt.year))
    np.testing.assert_allclose(rows.fahrenheit, 1.8 * rows.celsius + 32, atol=0.002)
    assert rows.celsius[rows.feel == "mild"].between(-0.2, 25.2).all()
    assert rows.celsius[rows.feel == "hot"].min() > rows.celsius[rows.feel == "mild"].max()
    assert (rows.weekday == rows.day.dt.day_name()).all()
    assert ((rows.quarter == rows.day.dt.quarter) & (rows.y == rows.day.dt.year)).all()


def test_events_keep_their_order_and_their_gaps(imitate, rng):
    placed = rng.integers(900, size=ROWS)
    sent = placed + rng.integers(0, 4, ROWS)
    arrived = days(sent + rng.integers(1, 15, ROWS)).mask(rng.random(ROWS) < 0.2)
    rows = imitate(pd.DataFrame({"arrived": arrived, "placed": days(placed), "sent": days(sent)}))
    assert set((rows.sent - rows.placed).dt.days) == set(range(4))
    assert set((rows.arrived - rows.sent).dt.days.dropna()) == set(range(1, 15))
    assert (rows.arrived - rows.sent).dt.days.mean() == pytest.approx(7.5, abs=0.7)
    assert rows.arrived.isna().mean() == pytest.approx(arrived.isna().mean(), abs=0.03)


def test_amounts_stay_within_each_other_their_ranges_and_their_rounding(imitate, rng):
    prices = np.sort(rng.lognormal(3, 0.1, (ROWS, 4)) * rng.lognormal(size=(ROWS, 1)), axis=1)
    table = pd.DataFrame(rng.permuted(prices[:, 1:3], axis=1), columns=["open", "close"])
    table = table.assign(high=prices[:, 3], low=prices[:, 0]).round(2)
    table["shipped"] = rng.random(ROWS) < 0.6
    table["returned"] = table.shipped & (rng.random(ROWS) < 0.3)
    rows = imitate(table)
    for name in "open", "close":
        assert rows[name].between(rows.low, rows.high).all()
    assert (rows.returned <= rows.shipped).all()
    assert ((rows >= table.min()) & (rows <= table.max())).all(axis=None)
    assert rows.equals(rows.round(2))


@pytest.mark.parametrize("form", ["%Y%m%d", "%Y%m", "%d%m%Y", "%Y%m%d%H%M%S"])
def test_dates_that_are_written_as_numbers_are_dates(form, imitate, rng):
    start = days(rng.uniform(0, 3000, ROWS))
    end = start + pd.to_timedelta(rng.integers(0, 70, ROWS), "D")
    table = pd.DataFrame({"a": start, "b": end}).apply(lambda one: one.dt.strftime(form))
    width, rows = len(table.a[0]), imitate(table.astype(int))
    dates = rows.apply(lambda one: pd.to_datetime(one.astype(str).str.zfill(width), format=form))
    assert (dates.a <= dates.b).all()
    assert abs(dates.a.mean() - start.mean()) < pd.Timedelta(90, "D")


def test_a_product_keeps_its_price_though_it_has_one_seller(imitate, rng):
    product = rng.integers(40, size=ROWS)
    table = pd.DataFrame({"price": rng.uniform(5, 99, 40).round(2)[product]})
    table["product"] = [f"p{one}" for one in product]
    rows = imitate(table.assign(seller=[f"s{one % 25}@example.org" for one in product]))
    assert combinations(rows[["price", "product"]]) == combinations(table)


def test_the_calendar_is_that_of_the_columns_own_zone(imitate, rng):
    moment = days(rng.uniform(0, 700, ROWS)).dt.tz_localize("UTC").dt.tz_convert("America/Denver")
    day = days(rng.integers(700, size=ROWS)).dt.tz_localize("Europe/Berlin")
    rows = imitate(pd.DataFrame({"moment": moment, "hour": moment.dt.hour, "day": day}))
    assert (rows.hour == rows.moment.dt.hour).all()
    assert rows.day.equals(rows.day.dt.normalize())
    assert rows.day.dt.tz == day.dt.tz


def test_business_days_and_a_band_on_both_sides_hold(imitate, rng):
    day = pd.Series(rng.choice(pd.bdate_range("2015", "2024"), ROWS))
    table = pd.DataFrame({"day": day, "weekday": day.dt.day_name(), "x": rng.normal(size=ROWS)})
    rows = imitate(table.assign(abnormal=table.x.abs() > 1))
    assert (rows.weekday == rows.day.dt.day_name()).all()
    assert (rows.abnormal == (rows.x.abs() > 1)).mean() > 0.99


@pytest.mark.parametrize("share", [0.001, 0.2])
@pytest.mark.parametrize("code", [0, -1, 99999999, 99991231])
def test_a_code_for_no_date_stays_beside_the_dates(code, share, imitate, rng):
    dates = days(rng.integers(5000, size=3000)).dt.strftime("%Y%m%d").astype(int)
    made = imitate(pd.DataFrame({"a": dates.mask(np.arange(3000) < share * 3000, code)})).a
    years = pd.to_datetime(made[made != code].astype(str), format="%Y%m%d").dt.year
    assert years.between(2021, 2034).all()
    assert (made == code).mean() == pytest.approx(share, abs=0.03)


def test_a_few_exceptions_do_not_end_a_columns_rounding(imitate, rng):
    table = pd.DataFrame({"price": (rng.integers(500, size=ROWS) + 0.99).round(2)})
    table["mass"] = rng.normal(70, 9, ROWS).round(1)
    table.loc[:2, "price"], table.loc[:99, "mass"] = [3.5, 17.0, 240.25], 70 + 1 / 3
    rows = imitate(table)
    assert ((rows.price * 100).round() % 100 == 99).mean() > 0.99
    assert (rows.mass == 70 + 1 / 3).mean() == pytest.approx(1 / 9, abs=0.02)
    assert ((rows.mass == rows.mass.round(1)) | (rows.mass == 70 + 1 / 3)).all()


def test_a_table_whose_rules_allow_only_its_own_rows_is_sampled():
    table = pd.DataFrame({"town": [f"t{one}" for one in range(40)] * 4})
    table["country"] = table.town.str[-1].astype(int) % 3
    rows = MMDGenerator(max_steps=1, random_state=0).fit(table).sample(50)
    assert combinations(rows) <= combinations(table)


def test_unrelated_columns_get_no_rules(rng):
    for rows in 20, 100, 2000:
        table = pd.DataFrame(np.hstack([rng.normal(size=(rows, 9)), rng.poisson(0.3, (rows, 9))]))
        table["day"], table["tag"] = days(rng.integers(99, size=rows)), rng.choice(list("ab"), rows)
        assert MMDGenerator(max_steps=1).fit(table)._sampler.layout.rules is None


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(0, 3), st.sampled_from([0, 0.1]))
def test_any_order_of_ordered_columns_is_kept(seed, decimals, blanks):
    rng = np.random.default_rng(seed)
    steps = rng.exponential(rng.choice([1, 5, 30], 4), (400, 4))
    steps[:, 0] = rng.normal(0, 100, 400)
    table = pd.DataFrame(steps.cumsum(axis=1).round(decimals)).mask(rng.random((400, 4)) < blanks)
    rows = MMDGenerator(max_steps=1, random_state=0).fit(table[rng.permutation(4)]).sample(300)
    for low in range(3):
        assert not rows[list(range(low + 1, 4))].lt(rows[low], axis=0).any(axis=None)
