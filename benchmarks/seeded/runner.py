"""Run an area's cases, and write their results or compare them with those written before."""

import argparse
import json
import os
import re
import time
import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import mercer
from benchmarks.seeded import inputs
from benchmarks.seeded.values import differences, flatten

MOST_SHOWN = 6


def expand(line):
    """Every combination of a line's alternatives."""
    if not (found := re.search(r"\{\{(.*?)\}\}(?!\})", line)):
        return [line]
    start, end = line[: found.start()], line[found.end() :]
    return [case for one in found[1].split(" | ") for case in expand(start + one.strip() + end)]


def read_cases(path, pattern):
    """An indented line continues the one above."""
    lines = re.sub(r"\n +", " ", path.read_text("utf-8")).splitlines()
    cases = (case for line in lines if line and line[0] != "#" for case in expand(line))
    return [case for case in cases if re.search(pattern, case)]


def run(case):
    code = compile(case, "<case>", "eval")
    used = set(re.findall(r"\w+", case)) & {*mercer.__all__, "torch"}
    names = {name: getattr(mercer, name) for name in used}
    with TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(record=True) as met:
        warnings.simplefilter("always")
        for category in DeprecationWarning, ImportWarning, ResourceWarning:
            warnings.simplefilter("ignore", category)
        try:
            value = eval(code, names | vars(inputs))
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}"}
        else:
            outcome = {"value": flatten(value)}
        outcome["warnings"] = sorted({f"{one.category.__name__}: {one.message}" for one in met})
    text = re.sub(r" at 0x[0-9a-f]+", "", json.dumps(outcome))
    return json.loads(text.replace(folder, "."))


def check(cases, recorded):
    """Print what differs, and return the count of such cases and a summary."""
    failed = identical = 0
    for case in cases:
        old, new = recorded.get(case, {"error": "not recorded"}), run(case)
        identical += json.dumps(old) == json.dumps(new)
        if found := list(differences(old, new)):
            failed += 1
            more = [f"and {len(found) - MOST_SHOWN} more"] * (len(found) > MOST_SHOWN)
            print(f"DIFFERS {case}", *found[:MOST_SHOWN], *more, sep="\n    ", flush=True)
    return failed, f"{failed} differ, {identical} are bit-identical"


def main(cases_folder):
    areas = sorted(path.stem for path in cases_folder.glob("*.txt"))
    parser = argparse.ArgumentParser(description="Record or check seeded results.")
    parser.add_argument("action", choices=["record", "check"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("areas", nargs="*", metavar="AREA[:REGEX]", help=", ".join(areas))
    arguments = parser.parse_args()
    os.environ.update(COLUMNS="100", MPLBACKEND="agg")
    print(f"Mercer from {Path(mercer.__file__).parent}")
    failures = 0
    for choice in arguments.areas or areas:
        area, _, pattern = choice.partition(":")
        if area not in areas or not (cases := read_cases(cases_folder / f"{area}.txt", pattern)):
            parser.error(f"no case matches {choice!r}")
        path, start = arguments.folder / f"{area}.json", time.perf_counter()
        recorded = json.loads(path.read_text()) if path.exists() else {}
        if arguments.action == "check":
            failed, summary = check(cases, recorded)
            failures += failed
        else:
            results = {case: run(case) for case in cases}
            summary = f"{sum('error' in one for one in results.values())} raise"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(recorded | results if pattern else results, indent=1))
        seconds = time.perf_counter() - start
        print(f"{area}: {len(cases)} cases, {summary} ({seconds:.0f} s)", flush=True)
    return int(failures > 0)
