"""The names that cases use: seeded data, files, and ways to call Mercer."""

import io
import os
import shlex
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import mercer
from benchmarks.seeded.values import digest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "data"
PENGUINS = [EXAMPLES / f"penguins_{year}.csv" for year in (2007, 2008)]
TOWNS = np.array(["Bath", "York", "Hull", "Ely", "Deal", "Rye", "Looe", "Wells", "Ripon"])
WORDS = np.array(["the", "parcel", "came", "late", "and", "was", "very", "well", "packed"])
use = import_module  # so that only the areas that need PyTorch or Dask wait for them


def rand(seed=0):
    return np.random.default_rng(seed)


def normal(rows, columns=None, seed=0):
    return rand(seed).normal(size=rows if columns is None else (rows, columns))


def xy(rows, columns=None, other=None, shift=0.2, to=lambda x: x):
    """Two samples, the second a little shifted and wider."""
    return to(normal(rows, columns, 1)), to(1.1 * normal(other or rows, columns, 2) + shift)


def linked(rows, columns=1, to=lambda x: x):
    """x, and a y that depends on its first column."""
    x = normal(rows, columns, 3)
    return to(x), to(np.sin(2 * x[:, 0]) + normal(rows, seed=4) * (0.5 + abs(x[:, 0]) / 2))


def confounded(rows, columns=1, by=np.sin, link=0.1):
    z, (u, v) = normal(rows, columns, 5), normal(2, rows, 6) * 0.3
    return by(2 * z[:, 0]) + u, by(2 * z[:, 0]) + v + link * u, z


def single(x):
    return x.astype(np.float32)


def whole(x):
    return np.round(2 * x).astype(np.int64)


def long(x):
    return whole(20 * x) + 2**60


def spoilt(x, value=np.nan, every=7):
    x = np.array(x)
    x.flat[3::every] = value
    return x


def frame(x):
    return pd.DataFrame(x).add_prefix("c")


def polars(table):
    return use("polars").from_pandas(table)


def arrow(table):
    return use("pyarrow").Table.from_pandas(table)


def mixed(rows=200, seed=0, shift=0.0):
    """A table with a column of every type, and one for every reason to be set aside."""
    rng, ids = rand(seed), np.arange(rows) + seed * rows
    mass = rng.normal(40 + 5 * shift, 5, rows)
    columns = {
        "id": ids,
        "mass": mass.round(2),
        "height": (mass * 2 + rng.normal(90, 9, rows)).round(1),
        "income": np.where(rng.random(rows) < 0.1 + shift / 5, np.nan, rng.lognormal(9, 1, rows)),
        "visits": rng.poisson(2 + shift, rows),
        "town": TOWNS[rng.integers(4 + int(2 * shift), size=rows)],
        "member": rng.random(rows) < 0.4 + shift / 4,
        "wait": pd.to_timedelta(rng.integers(60, int(9000 * (1 + shift)), rows), unit="s"),
        "school": [f"s{one}" for one in ids // 10],
        "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(ids * 3, unit="h"),
        "comments": [" ".join(words) for words in rng.choice(WORDS, (rows, 6))],
        "token": [f"{one:x}" for one in rng.integers(2**40, 2**41, rows)],
        "empty": np.nan,
    }
    return pd.DataFrame(columns)


def tables(rows=200, shift=1.0, to=lambda table: table):
    return to(mixed(rows)), to(mixed(rows, 1, shift))


def changed(change, rows=400, base=lambda x: 20 + 4 * x):
    """Two tables whose column v differs by `change`."""
    a, b = (pd.DataFrame({"v": base(normal(rows, seed=seed))}) for seed in (1, 2))
    return a, b.assign(v=change(b.v.to_numpy()))


def towns(x, levels=4):
    return TOWNS[whole(50 * x) % levels]


def correlated(rows, columns, strength, seed):
    x = normal(rows, columns, seed)
    x[:, 1::2] = strength * x[:, ::2] + np.sqrt(1 - strength**2) * x[:, 1::2]
    return frame(x)


def personal(rows=300):
    """A table with personal details, and with rules between its columns."""
    table, number = mixed(rows), rand(9).integers(60, size=rows)
    return table.assign(
        email=[f"user{one}@example.org" for one in number],
        phone=[f"020 7946 0{one:03}" for one in number],
        county=table.town.str.len(),
        end=table.time + table.wait,
        day=table.time.dt.strftime("%Y%m%d").astype(int),
        fahrenheit=table.mass * 1.8 + 32,
        zip=[f"0{2100 + one % 12}" for one in number],
    )


def bags(count=24, rows=30, columns=2):
    spreads = np.linspace(1, 3, count)
    return [s * normal(rows + i, columns, i) for i, s in enumerate(spreads)], spreads


def save(name, data, **options):
    """Write bytes, text, an array or a table, as the name's ending says, and return the name."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(data, bytes | str):
        path.write_bytes(data if isinstance(data, bytes) else data.encode(**options))
    elif path.suffix == ".npy":
        np.save(path, data)
    elif path.suffix == ".parquet":
        data.to_parquet(path, **options)
    elif path.suffix == ".xlsx":
        data.to_excel(path, index=False, **options)
    elif ".json" in name:
        data.to_json(path, orient="records", lines=".jsonl" in name, date_format="iso")
    else:
        data.to_csv(path, index=False, **options)
    return name


def files(ending, pair, **options):
    return [save(f"{name}.{ending}", one, **options) for name, one in zip("ab", pair, strict=True)]


def parts(folder, table, name="part{}.parquet"):
    for number, rows in enumerate(np.array_split(np.arange(len(table)), 3)):
        save(f"{folder}/{name.format(number)}", table.iloc[rows])
    return folder


def cli(line, *paths, **environment):
    """Run a command, with the paths after its first word, and keep all that it leaves."""
    words, out, err = shlex.split(line), io.StringIO(), io.StringIO()
    before = set(Path().rglob("*"))
    with redirect_stdout(out), redirect_stderr(err), mock.patch.dict(os.environ, environment):
        try:
            status = use("mercer.cli").main([*words[:1], *paths, *words[1:]])
        except SystemExit as stop:
            status = stop.code
    made = {str(one): _read(one) for one in sorted(set(Path().rglob("*")) - before)}
    return {"status": status, "stdout": out.getvalue(), "stderr": err.getvalue(), "files": made}


def _read(path):
    if path.suffix in (".html", ".csv", ".tsv"):
        return path.read_text("utf-8")
    if path.suffix == ".safetensors":
        return dict(sorted(use("safetensors.numpy").load_file(path).items()))
    return pd.read_parquet(path) if path.suffix == ".parquet" else digest(path.read_bytes())


def each(value, *expressions):
    """A value, and then each expression, in which `it` is that value."""
    return [value, *(eval(one, globals() | {"it": value}) for one in expressions)]


def cauchy(*bandwidth):
    class Cauchy(mercer.Radial):
        characteristic, bound = True, 1.0

        def profile(self, s, op):
            return 1 / (1 + s)

    return Cauchy(*bandwidth)


def wavy():
    class Wavy(mercer.Kernel):
        def formula(self, pairs, op):
            return op.tanh(pairs.dot) + op.decay(pairs.l1_distance, 0.5)

    return Wavy()


def causal_graph(x):
    mercer.register_causal_learn()
    search = use("causallearn.search.ConstraintBased.PC")
    found = search.pc(x, indep_test="mercer", show_progress=False)
    return found.G.graph, found.test(0, 1, [2])


def tensor(x):
    return use("torch").tensor(x)


def gradients(loss, x, y, dtype="float64", **options):
    """A loss, and its gradients in the rows, the weights and its own parameters."""
    leaves = [tensor(one).to(getattr(use("torch"), dtype)).requires_grad_() for one in (x, y)]
    weights = {name: tensor(one).requires_grad_() for name, one in options.items()}
    (value := loss(*leaves, **weights)).backward()
    own = loss.parameters() if hasattr(loss, "parameters") else []
    return value, [one.grad for one in (*leaves, *weights.values(), *own)]


def network(inputs, outputs):
    use("torch").manual_seed(0)
    nn = use("torch.nn")
    return nn.Sequential(nn.Linear(inputs, 16), nn.Tanh(), nn.Linear(16, outputs))


def generator(*network, max_steps=10, **options):
    options = {"max_steps": max_steps, "batch_size": 64, "random_state": 0} | options
    return mercer.torch.MMDGenerator(*network, **options)


def lazy(data):
    if isinstance(data, np.ndarray):
        return use("dask.array").from_array(data, chunks=(len(data) // 3 + 1, *data.shape[1:]))
    return use("dask.dataframe").from_pandas(data, npartitions=3)


def on_cluster(function):
    """Call `function` with the address of a cluster of threads in this process."""
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with use("distributed").Client(processes=False, **options) as client:
        return function(client.scheduler.address)
