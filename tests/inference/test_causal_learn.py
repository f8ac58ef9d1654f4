import pickle
import subprocess
import sys

import numpy as np
import pytest
from causallearn.search.ConstraintBased.CDNOD import cdnod
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT

import mercer
from mercer.inference import causal_learn

SEARCHES = {
    "pc": lambda data: pc(data, 0.01, "mercer", show_progress=False).G,
    "mvpc": lambda data: pc(data, 0.01, "mercer", mvpc=True, show_progress=False).G,
    "fci": lambda data: fci(data, "mercer", 0.01, show_progress=False)[0],
    "cdnod": lambda data: (
        cdnod(data, np.arange(len(data))[:, None] % 2, 0.01, "mercer", show_progress=False).G
    ),
}


@pytest.fixture(autouse=True)
def registered():
    mercer.register_causal_learn()


@pytest.fixture
def fitted(monkeypatch):
    """An entry for each time that a column is fitted to a conditioning set."""
    calls, fit = [], causal_learn.column_residuals
    monkeypatch.setattr(causal_learn, "column_residuals", lambda *of: calls.append(1) or fit(*of))
    return calls


@pytest.fixture
def chain(rng):
    data = rng.normal(size=(300, 4)).cumsum(axis=1)
    return np.where(rng.random(data.shape) < 0.1, np.nan, data)


def test_pc_finds_a_nonlinear_collider(rng):
    a, b, first, second = rng.normal(size=(4, 800))
    c = a**2 + np.sin(2 * b) + 0.3 * first
    graph = pc(np.c_[a, b, c, c + second], 1e-3, "mercer", show_progress=False)
    assert list(map(str, graph.G.get_graph_edges())) == ["X1 --> X3", "X2 --> X3", "X3 --> X4"]


def test_a_search_fits_each_column_once_for_a_conditioning_set(fitted, rng):
    data = np.c_[rng.normal(size=(100, 4)), np.ones(100)]
    test = CIT(data, "mercer")
    found = [test(x, y, [3, 4]) for x, y in [(0, 1), (0, 2), (1, 2)]]
    assert len(fitted) == 3
    alone = mercer.conditional_independence_test(*data.T[[0, 1, 3]], rng=0)
    assert found[0] == pytest.approx(alone.pvalue)
    assert test(0, 4, [3]) == test(0, 4) == 1


def test_a_searchs_graph_can_be_pickled(rng):
    graph = pc(rng.normal(size=(100, 3)), indep_test="mercer", show_progress=False)
    assert pickle.loads(pickle.dumps(graph)).test(0, 1, [2]) == graph.test(0, 1, [2])


def test_without_causal_learn_only_the_call_fails():
    code = (
        "import sys; sys.modules['causallearn'] = None; "
        "from mercer import register_causal_learn; print('imported'); register_causal_learn()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "imported\n"
    assert "pip install --upgrade causal-learn" in done.stderr


@pytest.mark.parametrize("search", SEARCHES)
def test_a_search_finds_a_chain_with_blanks(search, chain):
    graph = SEARCHES[search](chain[:, :3]).graph[:3, :3]
    assert np.argwhere(np.triu(graph)).tolist() == [[0, 1], [1, 2]]


def test_each_test_is_that_of_its_complete_rows(chain):
    test = pickle.loads(pickle.dumps(CIT(chain, "mercer")))
    # The same seed puts the rows in the same order, so the two agree to rounding.
    shuffled = np.random.default_rng(0).permutation(chain)
    for x, y, *given in [(0, 2, 1), (0, 3, 1), (0, 3, 1, 2), (0, 3)]:
        complete = shuffled[~np.isnan(shuffled[:, [x, y, *given]]).any(axis=1)]
        order = np.random.default_rng(0).permutation(len(complete))
        plain = CIT(np.nan_to_num(complete[order.argsort()]), "mercer")
        assert test(x, y, given) == pytest.approx(plain(x, y, given), rel=1e-6, abs=0)


def test_a_column_may_be_constant_in_the_complete_rows(chain):
    data = np.column_stack([chain[:, :2], np.isnan(chain[:, 0])])
    test = CIT(data, "mercer")
    assert test(0, 1, [2]) == test(0, 1) < 1e-6
    assert test(0, 2) == test(0, 2, [1]) == 1


@pytest.mark.parametrize("left", [0, 9])
def test_too_few_complete_rows_are_refused(left, chain):
    chain[:, [0, 2]] = np.nan_to_num(chain[:, [0, 2]])
    chain[100 + left :, 0] = chain[:100, 2] = np.nan
    with pytest.raises(ValueError, match=rf"{left} rows with no blank in columns \[0, 2\]"):
        SEARCHES["mvpc"](chain)


def test_infinity_is_no_blank(chain):
    chain[5, 1] = np.inf
    with pytest.raises(ValueError, match="inf"):
        CIT(chain, "mercer")
