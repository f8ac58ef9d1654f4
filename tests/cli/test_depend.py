import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import mercer
from mercer.cli import main

ODD = "\x1b[31m$a^$"


@pytest.fixture
def path(tmp_path, rng):
    x, noise, other = rng.normal(size=(3, 200))
    table = {"id": range(200), "x": x, "square": x**2 + 0.2 * noise, ODD: other, "size": np.abs(x)}
    pd.DataFrame(table).to_csv(tmp_path / "table.csv", index=False)
    return str(tmp_path / "table.csv")


def test_the_text_ranks_pairs_and_keeps_names_as_text(path, capsys):
    assert main(["depend", path, "--top", "5"]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("3 of 6 pairs are dependent")
    assert out.endswith("and 1 more\n")
    assert "\x1b" not in out
    assert err == "Set aside 'id': it is an identifier.\n"


def test_json_has_the_librarys_figures(path, capsys):
    assert main(["depend", path, "--target", "square", "--given", "x", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    result = mercer.dependence(path, target="square", given="x", rng=0)
    assert record["pairs"] == [link._asdict() for link in result.pairs]
    assert (record["format_version"], record["target"], record["given"]) == (1, "square", ["x"])


@pytest.mark.parametrize("options", [["--target", "y"], ["--top", "0"]])
def test_a_bad_option_is_one_message_and_status_2(options, path, capsys):
    assert main(["depend", path, *options]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)


@pytest.mark.parametrize(("target", "shape"), [(None, (4, 4)), ("x", (3, 1))])
def test_the_heat_map_holds_the_effect_sizes(target, shape, path):
    result = mercer.dependence(path, target=target)
    ax = result.plot()
    ax.figure.canvas.draw()
    cells = ax.images[0].get_array()
    plt.close(ax.figure)
    assert cells.shape == shape
    assert set(cells.compressed()) == {link.effect_size for link in result.pairs}
