"""Samples of a model's inputs, and the batches that they make."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch

Sample = dict[str, torch.Tensor]

# What a sample counts for when it is an image or a sound: about the patches that a model makes of it.
_TOKENS_IN_OTHER_INPUT = 256


@dataclass
class Samples:
    """Samples have no padding. Instead, only those of one shape share a batch."""

    rows: list[Sample]

    @classmethod
    def of_tokens(cls, rows: Iterable[Sequence[int] | torch.Tensor]) -> "Samples":
        return cls([{"input_ids": torch.as_tensor(row, dtype=torch.int64)} for row in rows])

    def count_tokens(self, indexes: Iterable[int] | None = None) -> int:
        rows = self.rows if indexes is None else (self.rows[index] for index in indexes)
        return sum(len(row["input_ids"]) if "input_ids" in row else _TOKENS_IN_OTHER_INPUT for row in rows)

    def batches(self, tokens: int) -> list[list[int]]:
        """The indexes of each batch's samples, the largest batch first."""
        alike: dict[object, list[int]] = {}
        for index, row in enumerate(self.rows):
            alike.setdefault(tuple(values.shape for values in row.values()), []).append(index)
        batches = []
        for indexes in alike.values():
            size = max(1, tokens // self.count_tokens(indexes[:1]))
            batches += [indexes[start : start + size] for start in range(0, len(indexes), size)]
        return sorted(batches, key=self.count_tokens, reverse=True)

    def inputs(self, indexes: Sequence[int]) -> Sample:
        stacked = {name: torch.stack([self.rows[index][name] for index in indexes]) for name in self.rows[indexes[0]]}
        return {name: values.float() if values.is_floating_point() else values for name, values in stacked.items()}

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for row in self.rows:
            for name, values in sorted(row.items()):
                digest.update(f"{name} {values.dtype} {list(values.shape)}".encode())
                digest.update(values.clone().reshape(-1).view(torch.uint8).numpy())
        return digest.hexdigest()
