import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mercer.data.open import open_data
from mercer.schema.rules import encode


def test_parts_of_any_size_and_format_stream_as_the_whole_table(
    tmp_path, frame, streaming, assert_same
):
    frame = pd.concat([frame] * 5, ignore_index=True).assign(site=np.arange(300) % 7)
    frame[:1].to_parquet(tmp_path / "1.parquet")
    frame[1:1].to_parquet(tmp_path / "2.parquet")
    frame[1:200].iloc[:, ::-1].to_csv(tmp_path / "3.csv", index=False, sep=";", decimal=",")
    frame[200:].to_parquet(tmp_path / "4.parquet", row_group_size=30)
    expected = open_data([frame, frame], groups="site")
    halves = open_data([frame], split_by="alive")
    streaming(batch_rows=64)
    pair = open_data([tmp_path, frame], groups="site")
    assert_same(pair, expected)
    assert_same(open_data([tmp_path], split_by="alive"), halves)
    batches = list(pair.samples[0].map(lambda batch: batch))
    assert [batch.start for batch in batches] == [0, 64, 128, 192, 256]
    assert np.concatenate([batch.groups for batch in batches]).tolist() == frame.site.tolist()
    positions = np.array([0, 1, 199, 200, 299])
    np.testing.assert_array_equal(
        pair.samples[0].take(positions), expected.samples[0].take(positions)
    )
    assert pair.samples[0].row_numbers(positions).tolist() == (positions + 1).tolist()


def test_memory_stays_flat_when_rows_grow_tenfold(tmp_path, streaming, rng):
    streaming(batch_rows=2_000)
    peaks = []
    for rows in 40_000, 400_000:
        path = tmp_path / f"{rows}.parquet"
        pq.write_table(pa.table({name: rng.normal(size=rows) for name in "abcd"}), path, 10_000)
        before = pa.total_allocated_bytes()
        tracemalloc.start()
        held = (
            max(open_data([path, path]).samples[0].map(lambda _: pa.total_allocated_bytes()))
            - before
        )
        peaks.append(held + tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 400_000 * 4 * 8 / 4


def test_a_corrupt_page_is_an_error_and_not_a_shorter_sample(tmp_path, streaming, rng):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"a": rng.normal(size=5_000)}), path, 1_000, write_page_checksum=True)
    damaged = bytearray(path.read_bytes())
    damaged[30_000:30_100] = bytes(100)
    path.write_bytes(damaged)
    streaming(batch_rows=64)
    with pytest.raises(ValueError, match=r"a\.parquet cannot be read"):
        list(open_data([path, path]).samples[0].map(lambda batch: batch.start))


@pytest.mark.parametrize("rows", [5, 15])
def test_a_file_that_changes_between_passes_is_an_error(write, streaming, rows):
    streaming(batch_rows=64)
    path = write("a,b\n" + "1,2\n" * 10)
    pair = open_data([path, path])
    write("a,b\n" + "1,2\n" * rows)
    with pytest.raises(ValueError, match="changed while it was read"):
        list(pair.samples[0].map(lambda batch: batch.start))


def test_the_schema_can_be_sent_to_a_worker(frame, rows_of):
    sample = open_data([frame, frame]).samples[0]
    batch = pa.record_batch(frame)
    np.testing.assert_array_equal(
        encode(pickle.loads(pickle.dumps(sample.schema)).rules, batch), rows_of(sample)
    )
