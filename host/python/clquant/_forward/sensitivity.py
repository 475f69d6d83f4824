"""How much an error in each matrix changes the model's predictions, from one backward pass.

The labels are drawn from the model's own prediction, so the squared gradients estimate its Fisher information.
No matrix is held: each is read again when its gradient is due. Meanwhile the activations wait on disk.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from clquant._context import Progress
from clquant._errors import Error, InputError, unsupported
from clquant._forward.evaluation import kind_of, outputs_of
from clquant._forward.lazy import Lazy
from clquant._forward.network import Network
from clquant._forward.products import Products, linear, values_of
from clquant._forward.samples import Samples
from clquant._forward.shelf import Shelf
from clquant._native import lib

MEASURING = "measuring sensitivity"
_BATCH_TOKENS = 1024
_FEWEST_TOKENS = 2048
_MOST_TOKENS = 8192
# Error feedback is imitated within blocks of columns. A block needs several tokens for each of its columns.
_BLOCK_COLUMNS = 256
_TOKENS_PER_COLUMN = 4
_DAMPING = 0.05
_CHUNK_TOKENS = 256
# The square of a gradient below this adds nothing, and would be a subnormal number, which is slow.
_NEGLIGIBLE = 1e-12


@dataclass
class Sensitivity:
    """An error E does the damage sum(rows[i] * columns[j] * E[i, j] ** 2)."""

    name: str
    rows: torch.Tensor
    columns: torch.Tensor


def _innovation_squares(inputs: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """The square of each input's part that the columns rounded after it cannot predict. Feedback cancels the rest."""
    width = max(1, min(_BLOCK_COLUMNS, len(inputs) // _TOKENS_PER_COLUMN))
    scaled = inputs * (weights / weights.max().clamp(min=1e-30)).sqrt()[:, None]
    diagonal = scaled.square().sum(0)
    damping, parts = _DAMPING * diagonal.mean() + 1e-30, []
    count = -(-inputs.shape[1] // width)
    for block, weighted in zip(inputs.tensor_split(count, 1), scaled.tensor_split(count, 1), strict=True):
        hessian = weighted.T @ weighted
        hessian.diagonal().add_(damping)
        order = hessian.diagonal().argsort(stable=True)
        factor = torch.linalg.cholesky_ex(hessian[order][:, order]).L
        identity, back = torch.eye(len(order), device=inputs.device), order.argsort()
        predictor = torch.linalg.solve_triangular(factor / factor.diagonal(), identity, upper=False)
        parts.append(linear(block, predictor[back][:, back]).square_())
    return torch.cat(parts, 1)


class _Sums:
    """The two sums of each use of a matrix: as a factor of a product, or as a table."""

    def __init__(self, shapes: dict[str, tuple[int, ...]]) -> None:
        self._shapes = shapes
        self._latest: tuple[object, torch.Tensor] | None = None
        self._sums: dict[tuple[str, bool], tuple[torch.Tensor, torch.Tensor]] = {}

    def _add(self, name: str, is_table: bool, rows: torch.Tensor, columns: torch.Tensor) -> None:
        old_rows, old_columns = self._sums.get((name, is_table), (0, 0))
        self._sums[name, is_table] = (old_rows + rows.cpu().double(), old_columns + columns.cpu().double())

    def add_product(self, names: list[str], stage: object, inputs: torch.Tensor, gradients: torch.Tensor) -> None:
        """Products with the same `stage` read the same inputs."""
        if not len(inputs) or self._shapes.keys().isdisjoint(names):
            return
        weights = gradients.norm(dim=1).square_()
        if not self._latest or self._latest[0] is not stage:
            self._latest = stage, _innovation_squares(inputs, weights)
        squares = self._latest[1]
        pieces = zip(squares.sum(1).split(_CHUNK_TOKENS), gradients.split(_CHUNK_TOKENS), strict=True)
        rows = torch.stack([lengths @ piece.abs().clamp_(min=_NEGLIGIBLE).square_() for lengths, piece in pieces]).sum(
            0
        )
        columns, heights = weights @ squares, [self._shapes.get(name, (0,))[0] for name in names]
        # Where the loader has split or mixed the rows, each matrix takes their mean.
        parts = rows.split(heights) if sum(heights) == len(rows) else [rows.mean().expand(each) for each in heights]
        for name, part in zip(names, parts, strict=True):
            if name in self._shapes:
                self._add(name, False, part, columns * part.sum() / rows.sum().clamp(min=1e-30))

    def add_lookup(self, name: str, indexes: torch.Tensor, gradients: torch.Tensor) -> None:
        if name in self._shapes:
            squares = gradients.reshape(indexes.numel(), -1).square().cpu()
            rows = torch.zeros(self._shapes[name][0]).index_add_(0, indexes.reshape(-1).cpu(), squares.sum(1))
            self._add(name, True, rows, squares.sum(0))

    def sensitivities(self, predictions: int, path: Any) -> Iterator[Sensitivity]:
        """The divergence of one prediction is half of the squared change that the gradients see."""
        for (name, _), (rows, columns) in self._sums.items():
            if not (rows.sum() + columns.sum()).isfinite():
                raise InputError(f"{path}: the gradients of '{name}' hold a NaN or an infinity", lib.CLQ_NOT_FINITE)
            if columns.sum() > 0:
                yield Sensitivity(name, (rows / (2 * predictions)).float(), (columns / columns.sum()).float())


@dataclass
class _Use:
    matrix: Lazy
    bias: torch.Tensor | None
    sums: _Sums
    stage: object


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, _root: torch.Tensor, use: _Use) -> torch.Tensor:
        context.save_for_backward(inputs)
        context.use = use
        return linear(inputs, use.matrix.compute(), values_of(use.bias))

    @staticmethod
    def backward(context: Any, gradients: torch.Tensor) -> Any:
        (inputs,), use = context.saved_tensors, context.use
        use.sums.add_product(use.matrix.names_reading(1), use.stage, inputs.flatten(0, -2), gradients.flatten(0, -2))
        return linear(gradients, use.matrix.compute().T), None, None


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, indexes: torch.Tensor, _root: torch.Tensor, use: tuple[Lazy, _Sums]) -> torch.Tensor:
        context.indexes, context.use = indexes, use
        return torch.nn.functional.embedding(indexes, use[0].compute())

    @staticmethod
    def backward(context: Any, gradients: torch.Tensor) -> Any:
        table, sums = context.use
        sums.add_lookup(table.stored_name, context.indexes, gradients)
        return None, None, None


class _Tracer(Products):
    def __init__(self, sums: _Sums) -> None:
        super().__init__()
        # No parameter asks for a gradient, so this one makes the backward pass reach every matrix.
        self._sums, self._root = sums, torch.zeros((), requires_grad=True)
        self._latest_inputs: torch.Tensor | None = None
        self._stage = object()

    def call(self, function: Any, args: Any, kwargs: Any) -> Any:
        if function is torch.nn.functional.embedding and isinstance(args[1], Lazy):
            return _Lookup.apply(values_of(args[0]), self._root, (args[1], self._sums))
        return super().call(function, args, kwargs)

    def multiply(self, inputs: torch.Tensor, matrix: Lazy, bias: torch.Tensor | None) -> torch.Tensor:
        if inputs is not self._latest_inputs:
            self._latest_inputs, self._stage = inputs, object()
        use = _Use(matrix, bias, self._sums, self._stage)
        output: torch.Tensor = _Product.apply(torch.atleast_2d(inputs), self._root, use)
        return output if inputs.ndim > 1 else output[0]


def _draw_gradients(kind: str, outputs: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Those of the loss for labels drawn from the prediction. An embedding's direction gets Gaussian noise instead."""
    if kind == "encoder":
        noise, length = (
            torch.randn(outputs.shape, generator=generator).to(outputs.device),
            outputs.norm(dim=1, keepdim=True),
        )
        return (noise - outputs * (noise * outputs).sum(1, keepdim=True) / length.square()) / length
    gradients = outputs.softmax(-1)
    for piece in gradients.view(-1, gradients.shape[-1]).split(_CHUNK_TOKENS):
        sums = piece.cumsum(1)
        draws = torch.rand(len(piece), 1, generator=generator).to(sums.device) * sums[:, -1:]
        labels = torch.searchsorted(sums, draws).clamp_(max=sums.shape[1] - 1)
        torch.nn.functional.threshold_(piece, _NEGLIGIBLE, 0).scatter_add_(1, labels, -torch.ones_like(draws))
    return gradients


def _spread(samples: Samples) -> Samples:
    """Evenly spaced samples. With a quarter of them, this pass takes less time than the calibration."""
    tokens = samples.count_tokens()
    wanted = min(_MOST_TOKENS, max(tokens // 4, _FEWEST_TOKENS))
    return Samples(samples.rows[:: max(1, tokens // wanted)])


def measure(
    network: Network, samples: Samples, shapes: dict[str, tuple[int, ...]], scratch: Path, progress: Progress
) -> Collection[Sensitivity]:
    """`shapes` has the matrices of interest. One that the data does not reach gets no sensitivity."""
    samples, sums, kind = _spread(samples), _Sums(shapes), kind_of(network)
    generator, predictions, done = torch.Generator().manual_seed(0), 0, 0
    with Shelf(scratch) as shelf:
        for rows in samples.batches(_BATCH_TOKENS):
            progress(MEASURING, done, samples.count_tokens())
            with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(shelf.put, shelf.take):
                outputs = outputs_of(network, kind, samples.inputs(rows), network.path, _Tracer(sums))
            try:
                outputs.backward(_draw_gradients(kind, outputs.detach(), generator))
            except Error:
                raise
            except RuntimeError as error:
                raise unsupported(
                    f"{network.path}: --size needs its gradients, and torch gives none: {error}"
                ) from error
            predictions += outputs[..., 0].numel()
            done += samples.count_tokens(rows)
            shelf.clear()
            del outputs
    progress(MEASURING, done, done)
    return list(sums.sensitivities(predictions, network.path))
