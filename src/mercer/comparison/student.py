"""Student's t without SciPy, which takes longer to import than a small comparison does to run."""

from statistics import NormalDist


def student_quantile(share: float, freedom: float) -> float:
    """The Cornish–Fisher series. At 97.5% it is within 1% from two degrees of freedom on.

    Examples
    --------
    >>> round(student_quantile(0.975, 10), 3)
    2.228
    """
    z = NormalDist().inv_cdf(share)
    terms = [
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    ]
    return sum(term / freedom**power for power, term in enumerate(terms))
