"""Turning what the two streams hold at a stage into its moments, and into tokens that are kept out of them."""

from dataclasses import dataclass
from typing import Any

import torch

from clquant._context import Context
from clquant._errors import InputError
from clquant._forward.products import linear
from clquant._forward.streams import Arrival
from clquant._native import lib
from clquant._rounding import Moments


@dataclass
class Tokens:
    """A row for each token. The fields are those of `Moments.add()`."""

    inputs: torch.Tensor
    original_inputs: torch.Tensor | None = None
    targets: torch.Tensor | None = None
    token_weights: torch.Tensor | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: Any) -> "Tokens":
        return Tokens(**{name: values[rows] for name, values in self.fields().items()})

    def fields(self) -> dict[str, torch.Tensor]:
        return {name: values for name, values in vars(self).items() if values is not None}

    def outputs(self, matrix: torch.Tensor) -> torch.Tensor:
        return linear(self.inputs, matrix)

    def outputs_wanted(self, first_rows: torch.Tensor) -> torch.Tensor:
        if self.targets is not None:
            return self.targets[:, : len(first_rows)]
        return linear(self.inputs if self.original_inputs is None else self.original_inputs, first_rows)

    def weighted_squares(self, values: torch.Tensor) -> float:
        lengths = values.double().norm(dim=1)
        return float((lengths if self.token_weights is None else lengths * self.token_weights).square().sum())


def rows_of(values: torch.Tensor) -> torch.Tensor:
    return values.reshape(-1, values.shape[-1]).contiguous()


def tokens_at(quantized: Arrival, original: Arrival | None) -> Tokens:
    assert quantized.inputs is not None
    tokens = Tokens(rows_of(quantized.inputs))
    if quantized.stage.expert:
        # Some models give every expert every token, with zeros for those that are not routed to it.
        tokens = tokens[tokens.inputs.any(1)]
    elif original and original.inputs is not None and original.inputs.shape == quantized.inputs.shape:
        tokens.original_inputs = rows_of(original.inputs)
    elif original and original.output is not None and original.residual is not None and quantized.residual is not None:
        stream = rows_of(original.residual) + rows_of(original.output)
        # The next norm divides the stream by its length, so an error counts for less where that is large.
        tokens.token_weights = stream.norm(dim=1).clamp_(min=1e-6).reciprocal_()
        tokens.targets = stream.sub_(rows_of(quantized.residual))
        if original.bias is not None:
            tokens.targets -= original.bias
    for values in tokens.fields().values():
        if not values.sum().isfinite():
            message = f"{quantized.stage.title}: its activations hold a NaN or an infinity, even in f32"
            raise InputError(message, lib.CLQ_NOT_FINITE)
    return tokens


class ColumnSquares:
    """An importance matrix's sums. Unlike the moments, they count every token alike, and a resumed job has them too."""

    def __init__(self) -> None:
        self._sums = torch.zeros((), dtype=torch.float64)
        self.count = 0

    def add(self, tokens: Tokens) -> None:
        inputs = tokens.inputs if tokens.original_inputs is None else tokens.original_inputs
        self._sums = self._sums + inputs.square().sum(0).cpu().double()
        self.count += len(tokens)

    def means(self) -> torch.Tensor:
        return (self._sums / self.count).float()


class Summer:
    """Activations in host memory go to the library. Those on a GPU of torch's are summed where they are."""

    def __init__(self, context: Context, inputs: int, matrix_rows: list[int], sums_in_torch: bool) -> None:
        self._moments = Moments(inputs, matrix_rows, device=context)
        self._sums_in_torch = sums_in_torch
        self._sums: dict[str, torch.Tensor] = {}
        self.count = 0

    def add(self, tokens: Tokens) -> None:
        if not len(tokens):
            return
        self.count += len(tokens)
        if not self._sums_in_torch:
            self._moments.add(**tokens.fields())
            return
        weighted = tokens.inputs
        if tokens.token_weights is not None:
            weighted = weighted * tokens.token_weights.square()[:, None]
        drift = None if tokens.original_inputs is None else tokens.original_inputs - tokens.inputs
        for name, left in (("hessian", tokens.inputs), ("input_misses", drift), ("targets", tokens.targets)):
            if left is not None and name in self._sums:
                self._sums[name].addmm_(left.T, weighted)
            elif left is not None:
                self._sums[name] = left.T @ weighted

    def finish(self) -> Moments:
        if self._sums:
            self._moments.add_sums(tokens=self.count, **self._sums)
            self._sums = {}
        return self._moments
