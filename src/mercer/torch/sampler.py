"""A trained network with all that it takes to draw rows from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from mercer.engine.torch.devices import to_host, widest
from mercer.inputs import Floats
from mercer.torch.layout import Layout
from mercer.torch.training import draw_noise, seeded

CHUNK_ROWS = 2048
CALIBRATION_ROWS, CALIBRATION_CELLS = 100_000, 1 << 24
REDRAWS = 100


@dataclass
class Sampler:
    network: nn.Module
    noise_size: int
    layout: Layout

    def calibrate(self, rng: np.random.Generator) -> None:
        """Map each of a table's outputs onto its column's marginal distribution."""
        if self.layout.coding:
            count = np.clip(CALIBRATION_CELLS // self.layout.shape[0], 4096, CALIBRATION_ROWS)
            self.layout.coding.calibrate(np.concatenate(list(self._outputs(int(count), rng))))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """`count` rows of stored values, by rejection of copies and of rows that break a rule."""
        kept = []
        for attempt in range(REDRAWS):
            # Spare rows, so that a network that mostly repeats itself still gets to the end.
            for outputs in self._outputs(count + 64 * attempt, rng):
                kept.append(self.layout.decode(outputs, rng)[:count])
                count -= len(kept[-1])
            if count == 0:
                return np.concatenate(kept)
        raise ValueError(
            "the generator makes little but copies of its rows, or rows that break their rules; "
            "fit it to more rows, or for more steps"
        )

    def _outputs(self, count: int, rng: np.random.Generator) -> Iterator[Floats]:
        like = next(self.network.parameters())
        self.network.eval()
        for start in range(0, max(count, 1), CHUNK_ROWS):
            size = min(CHUNK_ROWS, count - start)
            with seeded(like, int(rng.integers(1 << 63))) as source, torch.no_grad():
                outputs = self.network(draw_noise(max(size, 1), self.noise_size, source, like))
            yield to_host(outputs.reshape(len(outputs), -1)[:size].to(widest(like)))
