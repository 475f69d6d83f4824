"""Neural network quantization on any OpenCL device, for NumPy arrays, torch tensors and checkpoints.

`clquant.torch` and `clquant.onnx` work on whole models, and are imported when first used.
"""

import importlib
from typing import TYPE_CHECKING

from clquant import _native
from clquant._calibrate import Calibration, Calibrator, Histogram, Range
from clquant._check import CheckReport, Finding, check_checkpoint
from clquant._checkpoint import CheckpointReport, StageReport, TensorReport, dequantize_checkpoint, quantize_checkpoint
from clquant._context import Context, Device, devices
from clquant._errors import (
    DeviceError,
    Error,
    FileError,
    InputError,
    OutOfMemoryError,
    OutputExistsError,
    QuantizationWarning,
)
from clquant._evaluate import Evaluation, Score, evaluate
from clquant._layers import Geometry, Layer, conv, conv_integer, matmul_integer
from clquant._quantize import Quantized, quantize, schemes
from clquant._rounding import Moments, Rounding

__all__ = [
    "Calibration",
    "Calibrator",
    "CheckReport",
    "CheckpointReport",
    "Context",
    "Device",
    "DeviceError",
    "Error",
    "Evaluation",
    "FileError",
    "Finding",
    "Geometry",
    "Histogram",
    "InputError",
    "Layer",
    "Moments",
    "OutOfMemoryError",
    "OutputExistsError",
    "QuantizationWarning",
    "Quantized",
    "Range",
    "Rounding",
    "Score",
    "StageReport",
    "TensorReport",
    "check_checkpoint",
    "conv",
    "conv_integer",
    "dequantize_checkpoint",
    "devices",
    "evaluate",
    "matmul_integer",
    "quantize",
    "quantize_checkpoint",
    "schemes",
]

__version__ = _native.text(_native.lib.clq_version())

# Pickles and tracebacks then hold the public names, so the private modules are free to change.
for _name in __all__:
    globals()[_name].__module__ = __name__

if TYPE_CHECKING:
    from clquant import onnx as onnx
    from clquant import torch as torch
else:

    def __getattr__(name: str) -> object:
        if name in ("onnx", "torch"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
