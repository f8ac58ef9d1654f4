"""FID's statistics of a Dask collection: one set for each partition, added up on the workers."""

from mercer.data.lazy import blocks, lazy_rows
from mercer.inputs import Data, Floats, Names
from mercer.runtime.cluster import reduce_on_workers, total
from mercer.scores.statistics import FeatureStatistics


def gather_statistics(
    data: Data, name: str, *, minimum: int, columns: Names = None
) -> FeatureStatistics:
    """The statistics of every row of `data`."""
    rows = lazy_rows(data, name, minimum=minimum, columns=columns)
    return reduce_on_workers(_of_block, blocks(rows), total) if len(rows) else FeatureStatistics()


def _of_block(rows: Floats) -> FeatureStatistics:
    return FeatureStatistics().add_checked(rows)
