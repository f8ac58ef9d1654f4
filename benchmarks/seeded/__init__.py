"""Record seeded results, and check that a change to the source leaves them as they were.

    python -m benchmarks.seeded record FOLDER [AREA[:REGEX] ...]
    python -m benchmarks.seeded check FOLDER [AREA[:REGEX] ...]

Each line of `cases/AREA.txt` is an expression in Mercer's public names and those of `inputs.py`.
`{{a | b}}` makes one case of each alternative, and REGEX selects cases by their text. A case runs
in an empty folder, and leaves its value or its exception, and its warnings. Numbers must agree to
rounding, and text exactly. Results depend on the processor and on the libraries' versions, so
record and check on one machine.
"""
