"""Forward passes that pause at each stage, so that no product is computed twice.

Each batch has a pass through the original model and one through the model as quantized so far. Each is a greenlet,
which stops inside the model's own code and goes on when the stage is written. Meanwhile its tensors wait on disk.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from greenlet import greenlet

from clquant._errors import unsupported
from clquant._forward.lazy import Lazy
from clquant._forward.network import Network
from clquant._forward.products import Products, storages_in, tensors_in, values_of
from clquant._forward.stages import ReachedHead, Stage, head_of, other_addend
from clquant._forward.swap import Swap


@dataclass
class Arrival:
    """What a pass has in hand at a stage. Only a stage that adds to the residual stream has the last three."""

    stage: Stage
    inputs: torch.Tensor | None
    residual: torch.Tensor | None = None
    output: torch.Tensor | None = None
    bias: torch.Tensor | None = None


@dataclass
class _Deferred:
    """A product whose pause waits for the addition, since only that shows the residual stream."""

    arrival: Arrival
    output: torch.Tensor
    matrix: Lazy
    uses_left: int


class Stream(Products):
    """`waiting` gives the stage of each matrix that is not written yet."""

    def __init__(
        self,
        network: Network,
        arguments: Callable[[], dict[str, Any]],
        waiting: dict[str, Stage],
        swap: Swap,
        is_quantized: bool,
    ) -> None:
        super().__init__()
        self.is_quantized = is_quantized
        self.router_inputs: torch.Tensor | None = None
        self._model, self._head = network.model, head_of(network)
        self._buffers = storages_in(list(network.model.buffers()))
        self._arguments, self._waiting, self._swap = arguments, waiting, swap
        self._arrival: Arrival | None = None
        self._deferred: _Deferred | None = None
        self._greenlet = greenlet(self._run)

    def advance(self, stage: Stage | None) -> Arrival | None:
        """Runs until a stage that is not written. Gives what it has there, if that is `stage`."""
        while not self._greenlet.dead and not (self._arrival and self._arrival.stage.names[0] in self._waiting):
            self._arrival = None
            self._greenlet.switch()
        if not self._arrival or self._arrival.stage is not stage:
            return None
        self._swap.fetch(storages_in(vars(self._arrival)))
        return self._arrival

    def close(self) -> None:
        if self._greenlet:
            self._greenlet.throw()

    def _run(self) -> None:
        with suppress(ReachedHead), self:
            self._model(**self._arguments())

    def _pause(self, arrival: Arrival) -> None:
        """torch takes this mode off its stack while the mode runs, so the stack is empty at every switch."""
        self._arrival = arrival
        self._greenlet.parent.switch()

    def call(self, function: Any, args: Any, kwargs: Any) -> Any:
        tensors = list(tensors_in((args, kwargs)))
        given = [tensor.untyped_storage() for tensor in tensors]
        if self._deferred and self._deferred.output.untyped_storage() in given:
            self._deferred.uses_left -= 1
            if self._deferred.uses_left < 0:
                self._pause_at_addition(other_addend(function, args, kwargs, self._deferred.output))
        self._swap.fetch(given)
        # transformers 4 makes its attention mask under vmap, so that is the result of no operation seen here.
        for tensor, storage in zip(tensors, given, strict=True):
            if tensor.dtype == torch.bool and tensor.ndim == 4 and storage not in self._buffers:
                self._swap.adopt(storage)
        versions = [tensor._version for tensor in tensors]
        result = super().call(function, args, kwargs)
        for tensor, storage, version in zip(tensors, given, versions, strict=True):
            if tensor._version != version:
                self._swap.note_change(storage)
        for storage in storages_in(result):
            if storage not in given:
                self._swap.adopt(storage)
        return result

    def multiply(self, inputs: torch.Tensor, matrix: Lazy, bias: torch.Tensor | None) -> torch.Tensor:
        names = matrix.names_reading(1)
        stage = next((self._waiting[name] for name in names if name in self._waiting), None)
        if stage is None and self.is_quantized and not (names and Stage(names).expert):
            self.router_inputs = inputs if len(matrix) < inputs.shape[-1] else None
        if stage and stage.uses_before_addition is not None:
            return self._defer(stage, stage.uses_before_addition, inputs, matrix, bias)
        # The two models send different tokens to an expert, so the original's are of no use there.
        while stage and (self.is_quantized or not stage.expert):
            self._pause(Arrival(stage, inputs))
            self._swap.fetch(storages_in((inputs, bias)))
            stage = next((self._waiting[name] for name in names if name in self._waiting), None)
        if matrix is self._head:
            raise ReachedHead
        return super().multiply(inputs, matrix, bias)

    def _defer(self, stage: Stage, uses: int, inputs: torch.Tensor, matrix: Lazy, bias: Any) -> torch.Tensor:
        if self.is_quantized:
            output = inputs.new_empty((*inputs.shape[:-1], len(matrix)))
            self._swap.adopt(output.untyped_storage(), is_blank=True)
            arrival = Arrival(stage, inputs, bias=bias)
        else:
            output = super().multiply(inputs, matrix, bias)
            arrival = Arrival(stage, None, output=output, bias=values_of(bias))
        self._deferred = _Deferred(arrival, output, matrix, uses)
        return output

    def _pause_at_addition(self, residual: torch.Tensor | None) -> None:
        assert self._deferred
        deferred, self._deferred = self._deferred, None
        arrival = deferred.arrival
        if residual is None:
            raise unsupported(
                f"{arrival.stage.title}: the model uses its output in different ways for different inputs"
            )
        arrival.residual = residual
        self._pause(arrival)
        if arrival.inputs is not None:
            self._swap.fetch(storages_in((arrival.inputs, arrival.bias, deferred.output)))
            deferred.output.copy_(super().multiply(arrival.inputs, deferred.matrix, arrival.bias))
            self._swap.note_change(deferred.output.untyped_storage())
