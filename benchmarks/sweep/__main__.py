"""Time each case, then list those that are behind: `python -m benchmarks.sweep [AREA[:REGEX]]`."""

import re
import sys
from importlib import import_module

from benchmarks.speed import areas
from benchmarks.speed._measure import duration, time_race

NOTICEABLE_SECONDS = 0.01


def main(wanted):
    count, behind = 0, []
    for choice in wanted or areas(__file__):
        area, _, pattern = choice.partition(":")
        for label, race in import_module(f"benchmarks.sweep.{area}").cases():
            if not re.search(pattern, label):
                continue
            race.check(label, *(side() for side in race.sides))
            ours, *peer = time_race(race, rounds=2, turn_seconds=0.04, patience_seconds=1.5)
            line = f"{label:<76} {duration(ours):>9}"
            if peer:
                line += f" {duration(*peer):>9} {peer[0] / ours:8.2f}×"
            print(line, flush=True)
            count += 1
            if peer and ours > max(NOTICEABLE_SECONDS, *peer):
                behind.append((peer[0] / ours, line))
    print(f"\nOf {count} cases, {len(behind)} take over 10 ms and longer than the peer.")
    print(*(line for _, line in sorted(behind)), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
