"""Time one row: both sides warm, in turns, and the median of each."""

import os
import resource
import sys
import time
from importlib import import_module
from statistics import median

# The other side's idle threads spin for about so long.
SPIN_SECONDS = 0.15


def measure(area, index, shape):
    """The row's line of the table, and whether it met its targets."""
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # some peers print
    row = import_module(f"benchmarks.speed.{area}").ROWS[index]
    race = row.prepare(*shape)
    answers, peaks = zip(*((side(), _peak_megabytes()) for side in race.sides), strict=True)
    race.check(row.job, *answers)
    ours, *peer = time_race(race)
    ratio = peer[0] / ours if peer else None
    met = (not row.target or ratio >= row.target) and peaks[0] <= (row.megabytes or peaks[0])
    targets = [row.target and f"{row.target:g}×", row.megabytes and f"{row.megabytes:g} MB"]
    # The process's peak only rises, so it speaks for the peer only where the peer raised it.
    peer_peak = f" (peer: {peaks[-1]:,.0f})" if peaks[-1] > 1.1 * peaks[0] else ""
    size = " × ".join(f"{one:,}" for one in shape) or "the demo"
    cells = [
        *(row.job, size, row.peer, duration(*peer) if peer else "", duration(ours)),
        f"{ratio:.3g}×" if peer else "",
        ", ".join(filter(None, targets)) + ("" if met else " (missed)"),
        f"{peaks[0]:,.0f} MB{peer_peak}",
    ]
    return f"| {' | '.join(cells)} |", met


def time_race(race, *, rounds=5, turn_seconds=0.2, patience_seconds=8):
    """Each side's median time, over up to `rounds` turns of at least `turn_seconds`."""
    times, start = [], time.perf_counter()
    while len(times) < rounds and time.perf_counter() - start < patience_seconds:
        times.append([_turn(side, turn_seconds) for side in race.sides])
    return list(map(median, zip(*times, strict=True)))


def _turn(function, seconds):
    time.sleep(SPIN_SECONDS)
    times = []
    while sum(times) < seconds:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return median(times)


def _peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
