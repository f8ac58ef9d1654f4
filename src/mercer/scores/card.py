"""Every score of one or two generators, beside what real data scores against itself."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer.features.files import Model, common_model
from mercer.features.loading import load_matching
from mercer.inference.relative import RelativeResult, relative_test
from mercer.inputs import as_rows, check_same_width
from mercer.scores.fid import can_extrapolate, fid, random_halves
from mercer.scores.mmd import cmmd, kid
from mercer.scores.score import FEWEST_ROWS, Score, is_statistics_file
from mercer.scores.statistics import FeatureStatistics, check_same_resizing

SCORES: dict[str, Callable[..., Score]] = {"fid": fid, "kid": kid, "cmmd": cmmd}
ALPHA = 0.05


@dataclass(frozen=True)
class Scorecard:
    """`names` and `counts` are the real sample's, then each generator's, whose `scores` follow.

    `floor` scores one random half of the real sample against the other.
    """

    names: list[str]
    counts: list[int | None]
    width: int
    model: Model | None
    scores: list[list[Score]]
    floor: list[Score]
    relative: RelativeResult | None
    reading_notes: list[str]
    unrecorded: list[str]
    """The inputs that record no model."""
    has_statistics: bool
    """Whether an input is a mean and a covariance, and has no rows."""
    fid_keeps_bias: bool
    """Whether FID is scored on too few rows for its bias to be removed."""

    @property
    def closer(self) -> str | None:
        """The name of the generator that the two-sided test finds closer, if it finds one."""
        if self.relative is None or self.relative.two_sided_pvalue > ALPHA:
            return None
        return self.names[1 if self.relative.statistic > 0 else 2]


def scorecard(
    paths: Sequence[str], wanted: Collection[str], seed: int, **options: Any
) -> Scorecard:
    """Score the later `paths` against the first. `options` are those of `load_features`."""
    given = {path: FeatureStatistics.load(path) for path in paths if is_statistics_file(path)}
    others = [path for path in paths if path not in given]
    beside = {path: statistics.model for path, statistics in given.items()}
    # Once before the long work, for the model that is asked for, and again for those recorded.
    check_same_resizing(given, [str(options.get("model")).lower()])
    loaded = dict(zip(others, load_matching(others, beside=beside, **options), strict=True))
    models = beside | {path: features.model for path, features in loaded.items()}
    check_same_resizing(given, [model.name for model in models.values() if model])
    rows = {path: as_rows(features, path, minimum=2) for path, features in loaded.items()}
    shapes = rows | {path: statistics.mean[None] for path, statistics in given.items()}
    check_same_width(shapes)
    samples: dict[str, Any] = {**rows, **given}
    real, *generated = (samples[path] for path in paths)

    chosen = [SCORES[name] for name in SCORES if name in wanted and (name == "fid" or not given)]
    if not chosen:
        raise ValueError(f"{next(iter(given))} holds a mean and a covariance, which serve only FID")
    floor = []
    if paths[0] in rows and len(rows[paths[0]]) >= FEWEST_ROWS:
        halves = random_halves(rows[paths[0]], np.random.default_rng(seed))
        floor = [score(*halves) for score in chosen]
    testable = len(generated) == 2 and not given and min(map(len, rows.values())) >= FEWEST_ROWS
    extrapolates = all(can_extrapolate(*sample.shape) for sample in rows.values())
    return Scorecard(
        names=list(paths),
        counts=[len(rows[path]) if path in rows else given[path].count for path in paths],
        width=shapes[paths[0]].shape[1],
        model=common_model(models),
        scores=[[score(real, sample) for score in chosen] for sample in generated],
        floor=floor,
        relative=relative_test(real, *generated) if testable else None,
        reading_notes=[note for features in loaded.values() for note in features.notes],
        unrecorded=[path for path, model in models.items() if model is None],
        has_statistics=bool(given),
        fid_keeps_bias=fid in chosen and not extrapolates,
    )
