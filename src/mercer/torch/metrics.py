"""FID, KID and CMMD as torchmetrics metrics that take features."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch

from mercer.inputs import Numbers, as_rows, check_choice, check_same_width
from mercer.scores.fid import fid
from mercer.scores.mmd import cmmd, kid
from mercer.scores.score import Score

try:
    from torchmetrics import Metric
    from torchmetrics.utilities.distributed import gather_all_tensors
except ImportError as error:
    raise ImportError(
        'the metrics need torchmetrics; in a clone of Mercer, run: pip install ".[features]"'
    ) from error


class FeatureMetric(Metric):
    """Gathers real and generated features, across processes too, and scores them.

    Parameters
    ----------
    reset_real_features : bool
        Whether `reset` forgets the real features. Set it to False to give them only once.
    **options
        As for any `torchmetrics.Metric`.
    """

    is_differentiable = False
    higher_is_better = False
    full_state_update = False

    real_features: list[torch.Tensor]
    fake_features: list[torch.Tensor]

    def __init__(self, *, reset_real_features: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self.reset_real_features = reset_real_features
        self.add_state("real_features", [], dist_reduce_fx="cat")
        self.add_state("fake_features", [], dist_reduce_fx="cat")
        # A MetricCollection shares one state among metrics whose states are equal after a batch,
        # whatever their settings and earlier batches. A NaN state equals no other.
        self.add_state("unshared", torch.tensor(torch.nan), dist_reduce_fx="max")

    def update(self, features: Numbers, real: bool) -> None:
        """Take in a batch with one row of features for each item."""
        rows = as_rows(features, "features", minimum=0)
        for earlier in self.real_features[:1] + self.fake_features[:1]:
            check_same_width({"features": rows, "an earlier batch": earlier})
        # A copy, as a loop may write its next batch into the same memory.
        batch = torch.tensor(rows, device=self.device)
        (self.real_features if real else self.fake_features).append(batch)

    def forward(self, features: Numbers, real: bool) -> None:
        """The same as `update`: a batch is all real or all generated, so it has no score."""
        # Metrics that are put in one compute group share lists, and each gets the batch.
        self.real_features, self.fake_features = list(self.real_features), list(self.fake_features)
        self.update(features, real)

    def compute(self) -> torch.Tensor:
        """The score's value."""
        dtype = torch.promote_types(self.dtype, torch.float32)
        return torch.tensor(self._result().value, dtype=dtype, device=self.device)

    def result(self) -> Score:
        """The score with its estimate, standard error and interval."""
        with self.sync_context(self.dist_sync_fn, should_sync=self.sync_on_compute):
            return self._result()

    def reset(self) -> None:
        """Forget the generated features, and the real ones unless told to keep them."""
        kept = [] if self.reset_real_features else list(self.real_features)
        super().reset()
        self.real_features = kept

    @contextmanager
    def sync_context(self, *arguments: Any, **options: Any) -> Iterator[None]:
        """As torchmetrics', but after an error too each process is left with its own features."""
        with super().sync_context(*arguments, **options):
            try:
                yield
            except BaseException:
                self.unsync(self._is_synced)
                raise

    def _sync_dist(
        self, dist_sync_fn: Callable[..., Any] = gather_all_tensors, process_group: Any = None
    ) -> None:
        # A process aborts unless all send the same number of axes and the same type.
        def gather(tensor: torch.Tensor) -> Any:
            return dist_sync_fn(tensor.to(self.device), group=process_group or self.process_group)

        for name in ("real_features", "fake_features"):
            batches = [batch.to(self.device) for batch in getattr(self, name)]
            rows = torch.cat(batches or [torch.empty(0, 0, dtype=torch.float32, device="cpu")])
            sizes = gather(torch.tensor([rows.element_size()], device="cpu"))
            dtype = torch.float64 if max(map(int, sizes)) == 8 else torch.float32
            setattr(self, name, [part for part in gather(rows.to(dtype)) if len(part)])

    def _result(self) -> Score:
        for real, batches in ((True, self.real_features), (False, self.fake_features)):
            if len(batches) == 0:
                raise ValueError(f"a score needs both samples: call update(features, real={real})")
            check_same_width({f"a batch of {batch.shape[1]} features": batch for batch in batches})
        return self._score(torch.cat(self.real_features), torch.cat(self.fake_features))

    @abstractmethod
    def _score(self, real: torch.Tensor, fake: torch.Tensor) -> Score: ...


class FID(FeatureMetric):
    """`mercer.fid` as a metric.

    Examples
    --------
    >>> metric = FID()
    >>> metric.update(torch.tensor([[-1.0], [0.0], [1.0]]), real=True)
    >>> metric.update(torch.tensor([[-1.0], [1.0], [3.0]]), real=False)
    >>> metric.compute()
    tensor(2.)
    """

    def _score(self, real: torch.Tensor, fake: torch.Tensor) -> Score:
        return fid(real, fake)


class KID(FeatureMetric):
    """`mercer.kid` as a metric. `compute` gives one value; `result` has its standard error."""

    def _score(self, real: torch.Tensor, fake: torch.Tensor) -> Score:
        return kid(real, fake)


class CMMD(FeatureMetric):
    """`mercer.cmmd` as a metric, with the same `estimator`."""

    def __init__(self, *, estimator: Literal["biased", "unbiased"] = "biased", **options: Any):
        check_choice(estimator, "estimator", ("biased", "unbiased"))
        super().__init__(**options)
        self.estimator: Literal["biased", "unbiased"] = estimator

    def _score(self, real: torch.Tensor, fake: torch.Tensor) -> Score:
        return cmmd(real, fake, estimator=self.estimator)
