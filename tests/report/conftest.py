import numpy as np
import pandas as pd
import pytest

import mercer

ODD = [
    "<script>alert(1)</script>",
    "[red]x[/red]",
    'a"; DROP',
    "\x1b[2J{{ 7*7 }}",
    "$\\frac$:smile:",
]


@pytest.fixture(scope="session")
def odd_result(tmp_path_factory):
    """A comparison with every section, whose names and values all look like code."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("odd")
    a, b = (pd.DataFrame(rng.normal(size=(200, 4)), columns=ODD[:4]) for _ in "ab")
    a[ODD[2]] += 3 * a[ODD[1]]
    b[ODD[2]] -= 3 * b[ODD[1]]
    b[ODD[0]] += 3
    a[ODD[4]], b[ODD[4]] = rng.choice(ODD[:2], 200), rng.choice(ODD, 200)
    b[:15] = a[:15]
    a["<img src=x>" + "long" * 100] = 1
    paths = folder / "<b>[bold]a.csv", folder / "b&amp;é.csv"
    for table, path in zip((a, b), paths, strict=True):
        table.to_csv(path, index=False)
    return mercer.compare(*paths, n_resamples=499, rng=0)
