"""No real person's details reach a generator's rows, or its file."""

import base64
import json
import pickle
import string

import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors

from mercer.cli import main
from mercer.torch import MMDGenerator

pytestmark = pytest.mark.usefixtures("quick_fits")


def fit(table, **options):
    return MMDGenerator(max_steps=1, batch_size=16, random_state=0).fit(table, **options)


def words(count, rng):
    return ["".join(one) for one in rng.choice(list(string.ascii_lowercase), (count, 8))]


def orders(customers, each, rng):
    """Made-up customers, whose details are the same in each of their orders."""
    first, last = words(customers, rng), words(customers, rng)
    people = {
        "email": [f"{one}@example.org" for one in first],
        "name": [f"{one} {other}".title() for one, other in zip(first, last, strict=True)],
        "phone": rng.integers(2 * 10**9, 10**10, customers),
        "income": rng.lognormal(11, 0.5, customers).round(2),
        "region": rng.choice(["north", "south", "east"], customers),
    }
    table = pd.DataFrame(people).iloc[rng.permutation(np.arange(customers).repeat(each))]
    return table.assign(total=rng.lognormal(3, 1, len(table)).round(2)).reset_index(drop=True)


def held_in(path):
    """All the text of a saved generator, its Arrow batch included, and all its numbers."""
    with safetensors.safe_open(path, "np") as file:
        text = file.metadata()["content"]
        numbers = np.concatenate([file.get_tensor(key).ravel() for key in list(file.keys())])
    batch = base64.b64decode(json.loads(json.loads(text)["layout"]["form"])["empty"])
    return text + batch.decode("latin1"), numbers


@pytest.mark.parametrize(("customers", "each"), [(200, 3), (60, 12), (25, 40)])
@pytest.mark.parametrize("is_named", [True, False])
def test_no_detail_reaches_the_rows_or_the_file(customers, each, is_named, rng, tmp_path):
    table = orders(customers, each, rng)
    table.columns = list(table) if is_named else list("abcdef")
    generator, details = fit(table), table.columns[:4]
    generator.save(path := tmp_path / "model")
    (text, numbers), rows = held_in(path), MMDGenerator.load(path).sample(500)
    assert rows.dtypes.equals(table.dtypes)
    for name in details:
        assert not rows[name].isin(table[name]).any()
        assert not any(str(one) in text for one in set(table[name]))
    assert not np.isin(table[details[2:]], numbers).any()
    assert table.iloc[0, 0].encode() not in pickle.dumps(generator)
    assert [note.split("'")[1] for note in generator.notes_] == list(details[:3])
    assert set(rows.iloc[:, 4]) == set(table.iloc[:, 4])
    assert rows.iloc[:, 3].median() == pytest.approx(table.iloc[:, 3].median(), rel=0.15)


@pytest.mark.parametrize(
    ("name", "pattern", "people"),
    [
        ("x", "{word}@example.org", 2),
        ("x", "+1 (202) 555-01{at:02}", 3),
        ("x", "900-12-34{at:02}", 3),
        ("x", "192.0.2.{at}", 3),
        ("x", "{at}1 {Word} Street", 3),
        ("x", "{Word}, {Word}", 12),
        ("mobile", "555-01{at:02}", 3),
        ("Phone No", "55501{at:02}", 2),
        ("firstName", "{Word}", 3),
        ("doctor", "Dr. {Word}", 3),
        ("customer_id", "{at}", 12),
        ("created_by", "{word}", 12),
        ("x", "{word}", 250),
        ("x", "tel:+1–202–555–01{at:02}", 3),
        ("x", "202-55501{at}7", 3),
        ("x", "120255501{at:02}", 8),
        ("x", "192.0.2.{at}:443", 3),
        ("x", "{Word},{Word} ({at})", 12),
        ("phone_home", "555 01{at:02}", 3),
        ("address_home", "{Word}weg {at}", 3),
        ("godparent_name", "{Word} {Word}", 3),
    ],
)
def test_details_are_known_by_their_shape_their_name_or_their_rarity(name, pattern, people, rng):
    each = enumerate(words(people, rng))
    details = [pattern.format(at=at, word=word, Word=word.title()) for at, word in each]
    table = pd.DataFrame({name: details * 20, "total": rng.normal(size=20 * people)})
    assert not set(map(str, fit(table).sample(300)[name])) & set(details)


def test_a_column_that_follows_an_identifier_is_personal_too(rng):
    customer = np.arange(60).repeat(15)
    table = pd.DataFrame({"customer_id": customer, "x": np.array(words(60, rng))[customer]})
    assert not fit(table.assign(total=rng.normal(size=900))).sample(300).x.isin(table.x).any()


@pytest.mark.parametrize("income", ["income", "x"])
@pytest.mark.parametrize("key", [["email"], []])
def test_a_customers_numbers_stay_private_among_few_customers_or_with_no_key(key, income, rng):
    table = orders(15, 30, rng)[[*key, "income", "total"]].rename(columns={"income": income})
    born = pd.to_datetime(rng.integers(15_000, size=15), unit="D")
    table["dob"] = born[table[income].rank(method="dense").astype(int) - 1]
    rows = fit(table).sample(500)
    assert not rows[income].isin(table[income]).any()
    assert rows.dob.isin(table.dob).mean() < 0.02


def test_an_ignored_key_and_a_postcode_give_no_customers_number_away(rng, tmp_path):
    table = orders(40, 20, rng)
    number = table.income.rank(method="dense").astype(int)
    table = table[["email", "total"]].assign(zip=10_000 + number, x=rng.permutation(9000)[number])
    table.to_csv(path := tmp_path / "orders.csv", index=False)
    line = f"generate {path} -o {tmp_path}/new.csv --max-steps 1 --ignore email"
    assert main(line.split()) == 0
    assert pd.read_csv(tmp_path / "new.csv").x.isin(table.x).mean() < 0.1


def test_ordinary_columns_are_not_taken_for_peoples(rng):
    counts = ["YearsWithCurrManager", "days_since_last_login", "delayed_by", "savings_account"]
    table = pd.DataFrame(rng.integers(30, size=(600, 4)) * [1, 1, 1, 1000], columns=counts)
    for name, pattern in [
        ("payment_method", "{word} Card"),
        ("user_agent", "{word}"),
        ("version", "1.2.0.{at}"),
        ("x", "{at}1 000 - {at}1 999"),
        ("y", "2024/01/1{at}-2024/03/31"),
    ]:
        levels = [
            pattern.format(at=at, word=one.title()) for at, one in enumerate(words(10, rng), 1)
        ]
        table[name] = rng.choice(levels[: 9 if name == "y" else 10], 600)
    assert fit(table).notes_ == ()


def test_names_beside_a_filler_and_emails_among_labels_are_replaced(rng):
    names = np.where(rng.random(900) < 0.7, "none", rng.choice(words(100, rng), 900))
    status = rng.choice(["open", "shut", "late", "ask x@example.org"], 900)
    rows = fit(pd.DataFrame({"x": names, "status": status})).sample(500)
    assert not rows.x.isin(names).any()
    assert {one.split("-")[0] for one in rows.status} == {"open", "shut", "late", "synthetic"}


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table.astype({"email": "category", "phone": "category"}),
        lambda table: pl.from_pandas(table).cast({"email": pl.Enum(sorted(set(table.email)))}),
        lambda table: pl.from_pandas(table).cast({"email": pl.Categorical}).to_arrow(),
    ],
)
def test_a_categorical_types_own_levels_are_not_saved(convert, rng, tmp_path):
    table = orders(30, 5, rng)
    (generator := fit(convert(table))).save(tmp_path / "model")
    assert "example.org" not in held_in(tmp_path / "model")[0]
    assert "example.org" not in repr(generator.sample(9))


def test_places_and_kinds_are_kept_and_many_rare_ones_are_noted(rng):
    table = pd.DataFrame(
        {
            "city": rng.choice([f"Port {one.title()}" for one in words(150, rng)], 900),
            "tag": [f"t{one}" for one in rng.zipf(1.5, 900) % 200],
            "customer": rng.choice(["new", "returning"], 900),
            "phone": rng.choice(["iOS", "Android"], 900),
            "band": rng.choice(["50000-75000", "75000-100000"], 900),
        }
    )
    generator = fit(table)
    assert generator.sample(500).isin({name: set(table[name]) for name in table}).all(axis=None)
    assert [note.split(",")[0] for note in generator.notes_] == ["'city' is kept", "'tag' is kept"]


def test_include_keeps_real_values(rng):
    table = orders(30, 5, rng)
    rows = fit(table, include=["Name"]).sample(99)
    assert rows["name"].isin(table["name"]).all()
    assert not rows.email.isin(table.email).any()


def test_a_detail_that_a_kept_column_fixes_has_one_stand_in_for_each_value(rng):
    store = rng.integers(6, size=300)
    table = pd.DataFrame({"store": store, "manager": [f"m{one // 2}@example.org" for one in store]})
    rows = fit(table).sample(300)
    assert (rows.manager.nunique(), len(rows.drop_duplicates())) == (3, 6)
    assert not rows.manager.isin(table.manager).any()


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_the_command_writes_and_prints_no_detail(options, rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (table := orders(100, 3, rng)).to_csv("orders.csv", index=False)
    assert main(["generate", "orders.csv", "--max-steps", "1", *options]) == 0
    out, notes = capsys.readouterr()
    everything = out + notes + (tmp_path / "synthetic.csv").read_text()
    for name in "email", "name", "phone":
        assert f"'{name}' has personal details" in notes
        assert not any(str(one) in everything for one in table[name])
    assert list(pd.read_csv("synthetic.csv")) == list(table)
    assert not any(f"{one:.0f}" in out.replace(",", "") for one in table.income)
