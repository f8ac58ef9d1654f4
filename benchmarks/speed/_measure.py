"""Time one row: both sides warm, in turns, and the median of each."""

import os
import resource
import sys
import time
from importlib import import_module
from statistics import median

ROUNDS = 5
PATIENCE_SECONDS = 8
TURN_SECONDS = 0.2


def measure(area, index):
    """The row's line of the table, and whether it met its targets."""
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # some peers print
    row = import_module(f"benchmarks.speed.{area}").ROWS[index]
    race = row.prepare()
    sides = [race.ours, race.peer] if race.peer else [race.ours]
    answers, peaks = zip(*((side(), _peak_megabytes()) for side in sides), strict=True)
    if race.agree and not race.agree(*answers):
        raise SystemExit(f"{row.job}: the answers disagree: {answers[0]} and {answers[1]}")
    rounds, start = [], time.perf_counter()
    while len(rounds) < ROUNDS and time.perf_counter() - start < PATIENCE_SECONDS:
        rounds.append([_turn(side) for side in sides])
    ours, *peer = map(median, zip(*rounds, strict=True))
    ratio = peer[0] / ours if peer else None
    met = (not row.target or ratio >= row.target) and peaks[0] <= (row.megabytes or peaks[0])
    targets = [row.target and f"{row.target:g}×", row.megabytes and f"{row.megabytes:g} MB"]
    # The process's peak only rises, so it speaks for the peer only where the peer raised it.
    peer_peak = f" (peer: {peaks[-1]:,.0f})" if peaks[-1] > 1.1 * peaks[0] else ""
    cells = [
        *(row.job, row.size, row.peer, _duration(*peer) if peer else "", _duration(ours)),
        f"{ratio:.3g}×" if peer else "",
        ", ".join(filter(None, targets)) + ("" if met else " (missed)"),
        f"{peaks[0]:,.0f} MB{peer_peak}",
    ]
    return f"| {' | '.join(cells)} |", met


def _turn(function):
    time.sleep(TURN_SECONDS)  # the other side's idle threads spin for a while
    times = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return median(times)


def _peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def _duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
