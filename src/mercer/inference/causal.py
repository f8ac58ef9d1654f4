"""The conditional test inside causal-learn's searches."""


def register_causal_learn(name: str = "mercer") -> None:
    """Make `conditional_independence_test` known to causal-learn, as `indep_test=name`.

    A search takes `rng`, 0 by default, among its own options. A column's fit to a conditioning set
    is made once, however many tests need it. NaN is a blank: each test leaves out the rows that
    have one in its columns (test-wise deletion), and raises `ValueError` if fewer than 10 remain.

    Examples
    --------
    >>> import numpy as np
    >>> from causallearn.search.ConstraintBased.PC import pc
    >>> register_causal_learn()
    >>> chain = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=1)
    >>> print(*pc(chain, indep_test="mercer", show_progress=False).G.get_graph_edges(), sep="; ")
    X1 --- X2; X2 --- X3
    """
    try:
        from causallearn.utils.cit import register_ci_test
    except ImportError as error:
        raise ImportError("this needs causal-learn: pip install --upgrade causal-learn") from error
    from mercer.inference.search import MercerTest

    register_ci_test(name, MercerTest)
