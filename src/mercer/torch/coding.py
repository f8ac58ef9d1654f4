"""A table's rows as the vectors that a network learns to make, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from mercer.inputs import Floats
from mercer.torch.margins import Choice, Number
from mercer.torch.screening import Profile


@dataclass
class Coding:
    """A vector has one coordinate for each of `numbers`, then one for each option of `choices`.

    A column of numbers with blanks has both: its choice is between 0 and a blank.
    """

    numbers: list[Number]
    choices: list[Choice]

    @classmethod
    def fit(cls, values: Floats, profiles: Sequence[Profile]) -> tuple[Self, Floats]:
        """The coding, which decodes to cells as `profiles` store them, and the rows in it."""
        numbers, choices, coordinates, indicators = [], [], [], []
        for at, profile in enumerate(profiles):
            cells = values[:, at].astype(np.float64)
            filled, stored = ~np.isnan(cells), profile.to_store(cells)
            is_number = profile.column.kind != "category" and len(np.unique(cells[filled])) > 2
            if is_number:
                numbers.append(Number.fit(at, stored[filled], profile.are_common))
                coordinates.append(np.zeros(len(cells), np.float32))
                coordinates[-1][filled] = Number.encode(cells[filled])
            if not is_number or not filled.all():
                choice, options = Choice.fit(at, cells * 0 if is_number else stored)
                choices.append(choice)
                indicators.append(np.eye(choice.options, dtype=np.float32)[options])
        return cls(numbers, choices), np.column_stack(coordinates + indicators)

    @classmethod
    def from_stored(cls, numbers: list[Any], choices: list[Any]) -> Self:
        return cls([Number(**one) for one in numbers], [Choice(**one) for one in choices])

    @property
    def spans(self) -> list[slice]:
        """Where each choice's options are in a vector."""
        edges = np.cumsum([len(self.numbers), *(choice.options for choice in self.choices)])
        return [slice(*edges[at : at + 2].tolist()) for at in range(len(self.choices))]

    def margin(self, column: int) -> Number | Choice:
        """The distribution of a column's filled cells."""
        margins: list[Number | Choice] = [*self.numbers, *self.choices]
        return next(one for one in margins if one.column == column)

    def calibrate(self, outputs: Floats) -> None:
        """From many outputs of the trained network, give every column its real distribution."""
        blank = {}
        for choice, span in zip(self.choices, self.spans, strict=True):
            chosen = choice.choose(outputs[:, span], calibrate=True)
            blank[choice.column] = np.isnan(choice.values[chosen])
        for at, number in enumerate(self.numbers):
            filled = ~blank[number.column] if number.column in blank else slice(None)
            number.calibrate(outputs[filled, at])

    def decode(self, outputs: Floats, rng: np.random.Generator) -> Floats:
        """The table's values, with NaN for a blank."""
        width = len({one.column for one in self.numbers} | {one.column for one in self.choices})
        values = np.zeros((len(outputs), width))
        for choice, span in zip(self.choices, self.spans, strict=True):
            values[:, choice.column] = choice.decode(outputs[:, span], rng)
        for at, number in enumerate(self.numbers):
            values[:, number.column] += number.decode(outputs[:, at])
        return values


class Harden(nn.Module):
    """A network's outputs as coded rows: the best option is 1, and a blank's number is 0.

    Gradients pass as if the options were a softmax. Soft values in the rows themselves would be
    the first thing that the kernel told from real ones.
    """

    places: Tensor
    padding: Tensor
    gates: Tensor

    def __init__(self, coding: Coding) -> None:
        super().__init__()
        self.count = len(coding.numbers)
        starts = torch.tensor([span.start for span in coding.spans], dtype=torch.long)
        options = torch.tensor([choice.options for choice in coding.choices], dtype=torch.long)
        steps = torch.arange(max(options.tolist(), default=0))
        self.register_buffer("padding", steps >= options[:, None])
        self.register_buffer("places", (starts[:, None] + steps).masked_fill(self.padding, 0))
        # The indicator that says of each number that it is filled; -1 is a column of ones.
        filled = {
            choice.column: span.start - self.count + int(np.isnan(choice.values[0]))
            for choice, span in zip(coding.choices, coding.spans, strict=True)
        }
        gates = [filled.get(number.column, -1) for number in coding.numbers]
        self.register_buffer("gates", torch.tensor(gates, dtype=torch.long))

    def forward(self, outputs: Tensor) -> Tensor:
        if not len(self.places):
            return outputs
        # Sharper than the network's own noise is wide, so that the softmax follows the choice.
        scores = (3 * outputs[:, self.places]).masked_fill(self.padding, -torch.inf)
        soft = scores.softmax(2)
        hard = torch.zeros_like(soft).scatter_(2, scores.argmax(2, keepdim=True), 1.0)
        indicators = (hard + (soft - soft.detach()))[:, ~self.padding]
        filled = nn.functional.pad(indicators, (0, 1), value=1.0)[:, self.gates]
        return torch.cat([outputs[:, : self.count] * filled, indicators], 1)
