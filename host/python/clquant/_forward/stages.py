"""Finding the stages and their order by watching one forward pass."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch

from clquant._forward.lazy import Lazy
from clquant._forward.network import Network
from clquant._forward.products import ADDITIONS, Products, storages_in

_EXPERT = re.compile(r"(.*experts?[._])(\d+)(\..*)")
_LAYOUT_QUERIES = (torch.Tensor.dim, torch.Tensor.size)


@dataclass(eq=False)
class Stage:
    """The matrices that read one input."""

    names: list[str]
    # If the output is added straight to the residual stream: how many operations take it before the addition does.
    uses_before_addition: int | None = None
    expert: tuple[str, int] | None = field(init=False)  # what its layer's experts' names start with, and its number

    def __post_init__(self) -> None:
        found = _EXPERT.fullmatch(self.names[0])
        self.expert = (found[1], int(found[2])) if found else None

    @property
    def title(self) -> str:
        return self.names[0].removesuffix(".weight")


def without_expert(name: str) -> str:
    """The same for one matrix of every expert in a layer."""
    return _EXPERT.sub(r"\1*\3", name)


class ReachedHead(Exception):
    """Ends a pass early, since the logits cost much and calibration needs none."""


def head_of(network: Network) -> Any:
    return getattr(network.model.get_output_embeddings(), "weight", None)


def other_addend(function: Any, args: Any, kwargs: Any, output: torch.Tensor) -> torch.Tensor | None:
    """What a plain addition adds to the whole of `output`, or to a view of it with the same rows."""
    if function not in ADDITIONS or kwargs or len(storages_in(args)) != 2 or args[0].shape != args[1].shape:
        return None
    own, other = args if args[0].untyped_storage() is output.untyped_storage() else args[::-1]
    is_whole = own.is_contiguous() and own.numel() == output.numel() and own.shape[-1:] == output.shape[-1:]
    return other if is_whole else None


@dataclass
class _Followed:
    """A stage's output, from its product until the first operation that reads its values."""

    stage: Stage
    output: torch.Tensor
    ancestors_of_input: int
    uses: int = 0


class _Watcher(Products):
    def __init__(self, quantized: Collection[str], head: Any) -> None:
        super().__init__()
        self.stages: list[Stage] = []
        self._unseen, self._head = set(quantized), head
        self._last_input: torch.Tensor | None = None
        self._followed: _Followed | None = None
        # Each storage has one bit, and carries those of every storage that it was computed from.
        self._bits: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        self._ancestors: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        self._count = 0

    def call(self, function: Any, args: Any, kwargs: Any) -> Any:
        given, followed = storages_in((args, kwargs)), self._followed
        is_use = followed is not None and followed.output.untyped_storage() in given
        version = followed.output._version if followed else 0
        residual = other_addend(function, args, kwargs, followed.output) if followed and is_use else None
        if followed and residual is not None:
            # Only the residual stream is also what the stage's input came from. Another branch's output is not.
            if followed.ancestors_of_input & self._bits.get(residual.untyped_storage(), 0):
                followed.stage.uses_before_addition = followed.uses
            self._followed = followed = None
        result = super().call(function, args, kwargs)
        made = storages_in(result)
        if followed and is_use and followed is self._followed:
            followed.uses += 1
            is_view = made == [followed.output.untyped_storage()] and followed.output._version == version
            asks_layout = isinstance(result, torch.dtype | torch.device | torch.Size) or function in _LAYOUT_QUERIES
            if not is_view and not asks_layout:
                self._followed = None
        self._inherit(made, given)
        return result

    def _inherit(self, made: list[Any], given: list[Any]) -> None:
        ancestors = 0
        for storage in given:
            ancestors |= self._ancestors.get(storage, 0)
        for storage in made:
            if storage not in self._bits:
                self._bits[storage], self._count = 1 << self._count, self._count + 1
            self._ancestors[storage] = self._ancestors.get(storage, 0) | ancestors | self._bits[storage]

    def multiply(self, inputs: torch.Tensor, matrix: Lazy, bias: torch.Tensor | None) -> torch.Tensor:
        names = [name for name in matrix.names_reading(1) if name in self._unseen]
        self._unseen.difference_update(names)
        joins = bool(names) and self._joins_last_stage(inputs, names[0])
        if joins:
            self.stages[-1].names += names
            self.stages[-1].uses_before_addition = None
        elif names:
            self.stages.append(Stage(names))
        if matrix is self._head:
            raise ReachedHead
        output = super().multiply(inputs, matrix, bias)
        # A pass pauses in the order of the stages, so no other product may come before the addition.
        self._followed = None
        if names:
            self._last_input = inputs
            if matrix.stored_name and not joins and not self.stages[-1].expert:
                self._followed = _Followed(self.stages[-1], output, self._ancestors.get(inputs.untyped_storage(), 0))
        return output

    def _joins_last_stage(self, inputs: torch.Tensor, name: str) -> bool:
        last = self._last_input
        if last is None or last.untyped_storage() is not inputs.untyped_storage():
            return False
        places = [(item.storage_offset(), item.numel(), item.shape[-1], item.stride(-1)) for item in (last, inputs)]
        return places[0] == places[1] and self.stages[-1].expert == Stage([name]).expert


def _with_every_expert(stages: list[Stage], quantized: Collection[str]) -> list[Stage]:
    """One sample reaches only some experts. The others are given stages like theirs."""
    seen = {name for stage in stages for name in stage.names}
    unseen: dict[str, set[int]] = {}
    for name in quantized:
        if name not in seen and (found := _EXPERT.fullmatch(name)):
            unseen.setdefault(found[1], set()).add(int(found[2]))
    for prefix, numbers in unseen.items():
        known = {at: stage.expert[1] for at, stage in enumerate(stages) if stage.expert and stage.expert[0] == prefix}
        if not known:
            continue
        kinds = dict.fromkeys(tuple(_EXPERT.sub(r"\3", name) for name in stages[at].names) for at in known)
        every = [[f"{prefix}{n}{end}" for end in kind] for n in sorted({*numbers, *known.values()}) for kind in kinds]
        wanted = [[name for name in names if name in quantized] for names in every]
        later = [stage for at, stage in enumerate(stages) if at > min(known) and at not in known]
        stages = stages[: min(known)] + [Stage(names) for names in wanted if names] + later
    return stages


def find_stages(network: Network, arguments: Mapping[str, Any], quantized: Collection[str]) -> list[Stage]:
    model, watcher = network.model, _Watcher(quantized, head_of(network))
    with suppress(ReachedHead), watcher:
        model(**arguments)
    return _with_every_expert(watcher.stages, quantized)
