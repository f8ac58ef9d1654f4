import io
import sys

import numpy as np
import pandas as pd
import pytest

from mercer.cli import main


@pytest.mark.parametrize("encoding", ["cp1251", "ascii"])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("score a.npy b.npy 東.npy", "Gaussian MMD^2, \\u6771.npy minus b.npy"),
        ("compare 東.csv --split-by side", "\\u4eac"),
        ("depend 東.csv", "\\u4eac"),
    ],
)
def test_a_result_prints_in_any_encoding(line, expected, encoding, tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    for name in "ab東":
        np.save(name, rng.normal(size=(40, 3)))
    pd.DataFrame({"京": np.arange(60), "side": np.arange(60) // 30}).to_csv("東.csv", index=False)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), encoding))
    assert main(line.split()) == 0
    assert expected in printed.getvalue().decode(encoding)
