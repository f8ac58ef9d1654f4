"""Whether a comparison is within a pipeline's limits. What cannot be judged never passes."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from mercer.inputs import as_number

if TYPE_CHECKING:
    from mercer.comparison.result import Comparison

Status = Literal["passed", "failed", "not judged"]


@dataclass(frozen=True)
class Gate:
    """The outcome of `Comparison.gate`. It is true only if it passed.

    Attributes
    ----------
    checks
        The status of "columns", and of "fail_on_difference" and "max_auc" where they were asked.
    """

    checks: dict[str, Status]
    max_auc: float | None
    comparison: "Comparison" = field(repr=False)

    @property
    def status(self) -> Status:
        """The worst of the checks: "failed", then "not judged", then "passed"."""
        return min(self.checks.values(), key=("failed", "not judged", "passed").index)

    @property
    def passed(self) -> bool:
        """Whether every check was judged, and none failed."""
        return self.status == "passed"

    @property
    def reasons(self) -> tuple[str, ...]:
        """A sentence for each check that did not pass."""
        from mercer.report.wording import gate_reasons

        return tuple(gate_reasons(self))

    def __bool__(self) -> bool:
        return self.passed


def as_auc_limit(value: float, name: str) -> float:
    """A limit that an AUC could both keep and exceed."""
    if not 0.5 <= (limit := as_number(value, name)) < 1:
        raise ValueError(f"{name} must be at least 0.5, and below 1, which no AUC exceeds")
    return limit


def judge(result: "Comparison", max_auc: float | None, fail_on_difference: bool) -> Gate:
    """`Comparison.gate`."""
    if max_auc is None and not fail_on_difference:
        raise ValueError("a gate needs max_auc, or fail_on_difference=True, or both")
    could_differ = result.verdict != "too little data"
    checks = {"columns": _status(fails=bool(result.a.only_here or result.b.only_here))}
    if fail_on_difference:
        checks["fail_on_difference"] = _status(fails=result.differs, could_fail=could_differ)
    if max_auc is not None:
        max_auc, auc = as_auc_limit(max_auc, "max_auc"), result.auc
        # The estimate, not its interval: on few rows even an AUC of 1 has a low lower end.
        fails = result.differs and auc is not None and not auc <= max_auc
        checks["max_auc"] = _status(fails=fails, could_fail=could_differ and auc is not None)
    return Gate(checks, max_auc, result)


def _status(*, fails: bool, could_fail: bool = True) -> Status:
    return "failed" if fails else "passed" if could_fail else "not judged"
