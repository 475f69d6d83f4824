"""Taking over each product of activations with a lazy matrix, however the model's code spells it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from clquant._forward.lazy import Lazy

_MATMULS = {torch.matmul, torch.mm, torch.bmm}
_MATMULS |= {torch.Tensor.matmul, torch.Tensor.__matmul__, torch.Tensor.mm, torch.Tensor.bmm}
ADDITIONS = {torch.add, torch.Tensor.add, torch.Tensor.add_, torch.Tensor.__add__, torch.Tensor.__iadd__}

_PREFERS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_FEWEST_ROWS_FOR_ONEDNN = 256


def linear(inputs: torch.Tensor, matrix: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """torch's usual f32 product is MKL's, which does not use AVX-512 on AMD processors."""
    is_large = inputs.numel() >= _FEWEST_ROWS_FOR_ONEDNN * inputs.shape[-1] > 0
    if _PREFERS_ONEDNN and is_large and inputs.is_cpu and inputs.dtype == torch.float32:
        bias = bias if bias is None else bias.contiguous()
        return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), matrix.contiguous(), bias, "none", [], "")
    return torch.nn.functional.linear(inputs, matrix, bias)


def values_of(tensor: Any) -> Any:
    return tensor.compute() if isinstance(tensor, Lazy) else tensor


def tensors_in(items: Any) -> Iterator[torch.Tensor]:
    """Those that hold values, among an operation's arguments or results."""
    if isinstance(items, torch.Tensor):
        if not isinstance(items, Lazy) and torch._C._has_storage(items):
            yield items
    elif isinstance(items, list | tuple | dict):
        for item in items.values() if isinstance(items, dict) else items:
            yield from tensors_in(item)


def storages_in(items: Any) -> list[torch.UntypedStorage]:
    return [tensor.untyped_storage() for tensor in tensors_in(items)]


class Products(TorchFunctionMode):
    """While this is entered, multiply() computes every such product."""

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.call(function, args, kwargs or {})

    def call(self, function: Any, args: Any, kwargs: Any) -> Any:
        if function is torch.nn.functional.linear and _is_matrix(args[1:2], 2):
            return self.multiply(values_of(args[0]), args[1], args[2] if len(args) > 2 else kwargs.get("bias"))
        if function is torch.addmm and not kwargs and _is_matrix(args[2:], 2) and args[0].ndim == 1:
            return self.multiply(values_of(args[1]), args[2].t(), args[0])
        if function in _MATMULS and not kwargs and _is_matrix(args[1:], 2):
            return self.multiply(values_of(args[0]), args[1].t(), None)
        if function in _MATMULS and not kwargs and _is_matrix(args[1:], 3) and args[0].shape[:-2] == args[1].shape[:1]:
            experts = range(len(args[1]))
            outputs = [
                self.call(torch.mm, (self.call(torch.select, (args[0], 0, at), {}), args[1][at]), {}) for at in experts
            ]
            return self.call(torch.stack, (outputs,), {})
        if function is torch.Tensor.__getitem__ and isinstance(args[0], Lazy) and _is_one_index(args[1]):
            return args[0][int(args[1])]
        return function(*args, **kwargs)

    def multiply(self, inputs: torch.Tensor, matrix: Lazy, bias: torch.Tensor | None) -> torch.Tensor:
        """`matrix` is [outputs, inputs]."""
        return linear(inputs, matrix.compute(), values_of(bias))


def _is_matrix(candidates: Any, rank: int) -> bool:
    return len(candidates) == 1 and isinstance(candidates[0], Lazy) and candidates[0].ndim == rank


def _is_one_index(index: Any) -> bool:
    return isinstance(index, torch.Tensor) and index.ndim == 0 and index.dtype in (torch.int32, torch.int64)
