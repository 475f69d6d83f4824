"""Parameters that hold no values, only how to make them from a checkpoint's tensors.

transformers renames, stacks and splits tensors as it loads them. Given these, its own loader records those steps, so
each parameter can be made when it is needed, from the original tensors or from the quantized ones.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from clquant._errors import unsupported

aten = torch.ops.aten

_COPIES = (aten.detach.default, aten.alias.default, aten.clone.default, aten._to_copy.default)
_RESHAPES = (aten.view.default, aten._unsafe_view.default)
_ALONG_ONE_AXIS = (aten.cat.default, aten.stack.default, aten.slice.Tensor, aten.select.int)


class Lazy(torch.Tensor):
    """Either a checkpoint's tensor, whose `step` is a reader and whose only operand is its name, or an operation."""

    step: Any
    operands: tuple[Any, ...]
    # A loader may initialize a parameter that it has just loaded. That is ignored, but a later write is refused.
    is_loading = False

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, shape: Sequence[int], device: torch.device, step: Any, *operands: Any) -> "Lazy":
        made: Lazy = torch.Tensor._make_wrapper_subclass(cls, shape, dtype=torch.float32, device=device)
        made.step, made.operands = step, operands
        return made

    def __repr__(self) -> str:
        return f"Lazy({self.step}, {self.operands})"

    @property
    def stored_name(self) -> str | None:
        """Set if this is one of the checkpoint's tensors, as it is."""
        return self.operands[0] if isinstance(self.operands[0], str) else None

    def compute(self) -> torch.Tensor:
        return self.step(*tree_map_only(Lazy, Lazy.compute, self.operands))

    def names_reading(self, axis: int) -> list[str]:
        """The stored matrices that this is made of, if `axis` runs along the whole of their inputs; else none."""
        if self.stored_name:
            return [self.stored_name] if (self.ndim, axis) == (2, 1) else []
        source = self.operands[0]
        if self.step is aten.permute.default:
            return list(source.names_reading(self.operands[1][axis]))
        if self.step is aten.reshape.default:
            keeps_rows = axis == self.ndim - 1 and self.shape[-1] == source.shape[-1]
            return source.names_reading(source.ndim - 1) if keeps_rows else []
        along = self.operands[1]
        if self.step is aten.select.int:
            return list(source.names_reading(axis + (axis >= along)))
        if axis == along:
            return []
        axis -= self.step is aten.stack.default and axis > along
        parts = [part.names_reading(axis) for part in tree_leaves(source)]
        return list(dict.fromkeys(name for part in parts for name in part)) if all(parts) else []

    @classmethod
    def __torch_dispatch__(cls, step: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if all(isinstance(item, Lazy) for item in tree_leaves(args) if isinstance(item, torch.Tensor)):
            recorded = _record(step, args, kwargs)
            if recorded is not None:
                return recorded
        if step._schema.is_mutable and isinstance(args[0], Lazy):
            if cls.is_loading and step is not aten.copy_.default:
                return args[0]
            raise unsupported("the model changes its own weights, so clquant cannot run it")
        args, kwargs = tree_map_only(Lazy, Lazy.compute, (args, kwargs))
        result = step(*args, **kwargs)
        # A view would share its memory with the weights that are held for the next batch.
        return tree_map_only(torch.Tensor, torch.clone, result) if step.is_view else result


def stored(name: str, shape: Sequence[int], device: torch.device, read: Callable[[str], torch.Tensor]) -> Lazy:
    return Lazy(shape, device, read, name)


def _copy(source: Lazy, device: torch.device | None = None) -> Lazy:
    return Lazy(source.shape, device or source.device, source.step, *source.operands)


def _permute(source: Lazy, axes: Sequence[int]) -> Lazy:
    axes = [axis % source.ndim for axis in axes]
    if source.step is aten.permute.default:
        source, axes = source.operands[0], [source.operands[1][axis] for axis in axes]
    if axes == sorted(axes):
        return _copy(source)
    return Lazy([source.shape[axis] for axis in axes], source.device, aten.permute.default, source, axes)


def _along(step: Any, source: Any, axis: int = 0, *rest: Any) -> Lazy:
    first = tree_leaves(source)[0]
    axis %= first.ndim + (step is aten.stack.default)
    shapes = tree_map_only(Lazy, lambda part: torch.empty(part.shape, device="meta"), source)
    return Lazy(step(shapes, axis, *rest).shape, first.device, step, source, axis, *rest)


def _select(source: Lazy, axis: int, index: int) -> Lazy:
    """Reaches into a stack, so that one expert needs only its own matrices."""
    axis %= source.ndim
    inner = source.operands[0]
    if source.step is aten.stack.default and source.operands[1] == axis:
        return _copy(inner[index], source.device)
    if source.step is aten.cat.default and (along := source.operands[1]) != axis:
        parts = [_select(_copy(part, source.device), axis, index) for part in inner]
        return _along(aten.cat.default, parts, along - (along > axis))
    if source.step is aten.permute.default:
        gone = source.operands[1][axis]
        axes = [kept - (kept > gone) for kept in source.operands[1] if kept != gone]
        return _permute(_select(_copy(inner, source.device), gone, index), axes)
    return _along(aten.select.int, source, axis, index)


def _split(source: Lazy, sizes: int | Sequence[int], axis: int = 0) -> list[Lazy]:
    length = source.shape[axis]
    if isinstance(sizes, int):
        sizes = [min(sizes, length - start) for start in range(0, length, sizes)]
    starts = [sum(sizes[:index]) for index in range(len(sizes))]
    return [_along(aten.slice.Tensor, source, axis, at, at + size) for at, size in zip(starts, sizes, strict=True)]


def _record(step: Any, args: Any, kwargs: Any) -> Any:
    """The result of an operation that only moves values about, or None for any other."""
    source = args[0]
    if step in _COPIES:
        return _copy(source, kwargs.get("device")) if kwargs.get("dtype") in (None, torch.float32) else None
    if step is aten.t.default:
        return _permute(source, range(source.ndim)[::-1])
    if step is aten.transpose.int:
        axes = list(range(source.ndim))
        axes[args[1]], axes[args[2]] = axes[args[2]], axes[args[1]]
        return _permute(source, axes)
    if step is aten.permute.default:
        return _permute(*args)
    if step is aten.select.int:
        return _select(*args)
    if step in _ALONG_ONE_AXIS:
        return _along(step, *args)
    if step in (aten.split.Tensor, aten.split_with_sizes.default):
        return _split(*args)
    if step in (*_RESHAPES, aten.unsqueeze.default, aten.squeeze.dim):
        shape = step(torch.empty(source.shape, device="meta"), *args[1:]).shape
        return Lazy(shape, source.device, aten.reshape.default, source, list(shape))
    return None
