"""What `mercer generate` says: notes on the table's columns, and the rating of the new rows."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TextIO

from mercer.comparison.synthetic import Synthesis
from mercer.report import terminal
from mercer.schema.kinds import TIMESTAMP
from mercer.torch.screening import TrainingTable

FORMAT_VERSION = 1
REMEDIES = {TIMESTAMP: "; write its dates as 2024-12-31, or include it"}


def table_notes(table: TrainingTable) -> Iterator[str]:
    """How the table was read, and which of its columns do not keep their real values."""
    yield from table.dataset.notes
    schema = table.dataset.schema
    for one in schema.set_aside:
        filling = "has fresh values" if one.name in schema.identifiers else "is left blank"
        remedy = REMEDIES.get(one.reason, "")
        yield f"{one.name!r} is {one.reason}, so it {filling}{remedy}."
    yield from table.notes


def output_note(result: Synthesis) -> str:
    training = f"after {result.steps:,} steps of training"
    return f"wrote {result.rows:,} rows to {result.output}, {training}"


def as_text(result: Synthesis, stream: TextIO) -> str:
    """The rating, with its baseline if the rows differ from real ones."""
    text, auc = terminal.as_text(result.rating, stream), result.rating.auc
    if not result.rating.differs or auc is None or result.shuffled_auc is None:
        return text
    return (
        f"{text}\n\n"
        "Given enough rows, any generator's differ from real ones; the AUC says how much.\n"
        f"These have {auc:.2f}. Real rows with each column shuffled have "
        f"{result.shuffled_auc:.2f}, and 0.5 is best."
    )


def as_json(result: Synthesis) -> str:
    record = {
        "format_version": FORMAT_VERSION,
        "output": str(result.output),
        "rows": result.rows,
        "steps": result.steps,
        "set_aside": list(map(asdict, result.table.dataset.schema.set_aside)),
        "notes": result.table.notes,
        "rating": json.loads(result.rating.to_json()),
        "shuffled_auc": result.shuffled_auc,
    }
    return json.dumps(record, indent=2)
