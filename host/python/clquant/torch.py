"""Calibrating a PyTorch module through hooks, and running its convolutions and linear layers in int8."""

import fnmatch
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

try:
    import torch
    from torch import nn
except ImportError as error:
    raise ImportError("clquant.torch needs PyTorch: pip install torch") from error

from clquant import _native
from clquant._calibrate import Calibrator, Range
from clquant._context import DeviceLike
from clquant._errors import Error, warn
from clquant._layers import Geometry, Layer
from clquant._quantize import quantize

__all__ = ["Int8Conv", "Int8Linear", "calibrate", "convert"]

_KINDS = (nn.Linear, nn.Conv1d, nn.Conv2d)
_STATE_VERSION = 1
# This leaves half of an int32 for the sum.
_LARGEST_BIAS = 2.0**30
# With this, the product of an input scale and a weight scale stays a normal float32.
_LEAST_SCALE = 2.0**-60


def _layers(module: nn.Module, ignore: str | Iterable[str]) -> dict[str, nn.Module]:
    """By name. A layer that is the whole module has none, and goes by "input"."""
    found = {name or "input": layer for name, layer in module.named_modules() if isinstance(layer, _KINDS)}
    ignored = set()
    for pattern in [ignore] if isinstance(ignore, str) else ignore:
        matches = {name for name in found if fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*")}
        if not matches:
            warn(f"the pattern {pattern!r} matches no layer")
        ignored |= matches
    if len(ignored) == len(found):
        raise _native.invalid("the module has no Linear, Conv1d or Conv2d layer to work on")
    return {name: layer for name, layer in found.items() if name not in ignored}


def _observe(calibrator: Calibrator, name: str, _layer: nn.Module, args: Any, kwargs: Any) -> None:
    values = args[0] if args else next(iter(kwargs.values()))
    for part in values.unbind() if values.is_nested else [values]:
        # An expert that was routed no token has nothing to calibrate on.
        if part.numel():
            calibrator.observe(name, part)


@contextmanager
def calibrate(
    module: nn.Module, calibrator: Calibrator | None = None, *, ignore: str | Iterable[str] = ()
) -> Iterator[Calibrator]:
    """While open, observes the input of each Linear, Conv1d and Conv2d under the layer's name.

    Inside, the module is in evaluation mode and keeps no gradients. `ignore` takes names or globs that match any run of
    a name's dotted parts.
    """
    calibrator = calibrator or Calibrator()
    with ExitStack() as undo, torch.no_grad():
        for name, layer in _layers(module, ignore).items():
            undo.enter_context(layer.register_forward_pre_hook(partial(_observe, calibrator, name), with_kwargs=True))
        for part in module.modules():
            undo.callback(setattr, part, "training", part.training)
        module.eval()
        yield calibrator


def _input_quantization(row: Range) -> tuple[float, int]:
    """The scale and the zero point as uint8. A symmetric range would waste half its codes after a ReLU."""
    if not row.symmetric:
        return row.scale, row.zero_point
    if row.count and row.min >= 0 and row.high > 0:
        return row.high / 255, 0
    return row.scale, 128


def _quantize_parameters(layer: nn.Module, row: Range, device: DeviceLike) -> dict[str, Any]:
    x_scale, x_zero_point = _input_quantization(row)
    x_scale = float(np.float32(max(x_scale, _LEAST_SCALE)))
    weight = layer.weight.detach().cpu()
    bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach().cpu()
    if not (weight.isfinite().all() and bias.isfinite().all()):
        raise _native.invalid("its parameters hold a NaN or an infinity")
    # Where the weights of a channel are tiny beside its bias, their scale must grow for the bias to fit an int32.
    least = (bias.double().abs() / (x_scale * _LARGEST_BIAS)).clamp(min=_LEAST_SCALE)
    w_scale = torch.maximum(weight.flatten(1).abs().amax(1).double() / 127, least).float()
    return {
        "w": quantize(weight, "int8", axis=0, scales=w_scale, device=device).codes,
        "w_scale": w_scale,
        "bias": (bias.double() / (x_scale * w_scale.double())).round().int(),
        "x_scale": x_scale,
        "x_zero_point": x_zero_point,
    }


def _keep_forward(_module: nn.Module, _args: Any) -> None:
    """A hook on a layer stops nn.TransformerEncoderLayer from going round it with a fused float kernel."""


class _Int8Layer(nn.Module):
    """Its numbers are extra state rather than buffers, so that .half() and .to() leave them as they are."""

    def __init__(self, layer: nn.Module, row: Range, geometry: Geometry | None, device: DeviceLike) -> None:
        super().__init__()
        if row.bits != 8:
            raise _native.invalid(f"its range is for {row.bits} bits, and int8 layers need 8")
        self._geometry, self._device = geometry, device
        self._numbers = _quantize_parameters(layer, row, device)
        self._packed: Layer | None = None
        self.register_buffer("_like", layer.weight.new_empty(0), persistent=False)
        self.register_forward_pre_hook(_keep_forward)
        self.train(layer.training)

    @property
    def weight(self) -> torch.Tensor:
        """A dequantized copy, for code that reads a layer's weights."""
        codes = self._numbers["w"]
        return (codes * self._numbers["w_scale"].reshape(-1, *[1] * (codes.ndim - 1))).to(self._like)

    @property
    def bias(self) -> torch.Tensor:
        return (self._numbers["bias"] * self._numbers["w_scale"] * self._numbers["x_scale"]).to(self._like)

    def get_extra_state(self) -> dict[str, Any]:
        return {"version": _STATE_VERSION, **self._numbers}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if state["version"] != _STATE_VERSION:
            raise _native.invalid(f"the state has version {state['version']}, which needs a newer clquant")
        if state["w"].shape != self._numbers["w"].shape:
            raise _native.invalid(f"the state has weights of {state['w'].shape}, not {self._numbers['w'].shape}")
        self._numbers, self._packed = {name: state[name] for name in self._numbers}, None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_packed": None}

    def extra_repr(self) -> str:
        return f"weight={list(self._numbers['w'].shape)}, input_scale={self._numbers['x_scale']:.4g}"

    def _encode(self, x: torch.Tensor) -> torch.Tensor:
        if torch.jit.is_tracing():
            raise _native.invalid("int8 layers run outside torch, so a trace or an ONNX export would leave them out")
        scale, zero_point = np.float32(self._numbers["x_scale"]), np.int32(self._numbers["x_zero_point"])
        return quantize(x, "uint8", per_tensor=True, scales=scale, zero_points=zero_point, device=self._device).codes

    def _multiply(self, codes: torch.Tensor) -> torch.Tensor:
        self._packed = self._packed or Layer(**self._numbers, geometry=self._geometry, device=self._device)
        return self._packed(codes)


class Int8Linear(_Int8Layer):
    """Stands in for an nn.Linear whose input has the range `row`. It takes and gives floats, and has no gradient."""

    def __init__(self, layer: nn.Linear, row: Range, *, device: DeviceLike = "auto") -> None:
        super().__init__(layer, row, None, device)
        self.in_features, self.out_features = layer.in_features, layer.out_features

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return self._multiply(self._encode(input.cpu())).to(input)


class Int8Conv(_Int8Layer):
    """The same for an nn.Conv1d or an nn.Conv2d. It keeps the input's memory format; channels-last is the faster."""

    def __init__(self, layer: nn.Conv1d | nn.Conv2d, row: Range, *, device: DeviceLike = "auto") -> None:
        # This has the start and the end of each axis, last axis first, with padding="same" worked out.
        edges = list(layer._reversed_padding_repeated_twice)
        pads = edges[-2::-2] + edges[::-2] if layer.padding_mode == "zeros" else None
        geometry = Geometry(strides=layer.stride, dilations=layer.dilation, group=layer.groups, pads=pads)
        super().__init__(layer, row, geometry, device)
        self._edges = edges
        for name in layer.__constants__:
            setattr(self, name, getattr(layer, name))

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.ndim == len(self.kernel_size) + 1:
            return self.forward(input[None])[0]
        x = input.cpu()
        if self.padding_mode != "zeros":
            x = nn.functional.pad(x, self._edges, self.padding_mode)
        if not x.is_contiguous() and x.stride(1) == 1:
            return self._multiply(self._encode(x.movedim(1, -1)).movedim(-1, 1)).to(input)
        return self._multiply(self._encode(x)).to(input)


def _is_plain(layer: nn.Module) -> bool:
    """A subclass's own forward(), or a hook, would be lost with the layer."""
    kind = next(kind for kind in _KINDS if isinstance(layer, kind))
    methods = [name for name in ("forward", "_conv_forward") if hasattr(kind, name)]
    overridden = any(getattr(getattr(layer, name), "__func__", None) is not getattr(kind, name) for name in methods)
    return not (overridden or layer._forward_hooks or layer._forward_pre_hooks)


def _replacements(layers: dict[str, nn.Module], table: Mapping[str, Range], device: DeviceLike) -> dict[Any, Any]:
    replacements, left_alone = {}, []
    for name, layer in layers.items():
        if name not in table or not _is_plain(layer):
            left_alone.append(f"{name} ({'its own forward() or hooks' if name in table else 'not in the table'})")
            continue
        try:
            kind = Int8Linear if isinstance(layer, nn.Linear) else Int8Conv
            replacements[layer] = kind(layer, table[name], device=device)
        except Error as error:
            raise type(error)(f"layer {name!r}: {error}", error.status) from None
    listed = ", ".join(left_alone[:5]) + (f" and {len(left_alone) - 5} more" if len(left_alone) > 5 else "")
    if not replacements:
        raise _native.invalid(f"no layer can be converted: {listed}")
    if left_alone:
        warn(f"these layers stay in float: {listed}")
    return replacements


def convert(
    module: nn.Module, table: Mapping[str, Range], *, ignore: str | Iterable[str] = (), device: DeviceLike = "auto"
) -> nn.Module:
    """Swaps each Linear, Conv1d and Conv2d that is in `table` for an int8 layer, in place, and returns the module.

    Weights get a scale for each output channel. After an error the module is as it was.
    """
    replacements = _replacements(_layers(module, ignore), table, device)
    for parent in list(module.modules()):
        # named_children() would skip a layer's second name.
        for name, child in list(parent._modules.items()):
            if child in replacements:
                setattr(parent, name, replacements[child])
        if isinstance(parent, nn.TransformerEncoder):
            parent.use_nested_tensor = False
    return replacements.get(module, module)
