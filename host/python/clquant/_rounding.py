"""Rounding weights with calibration data. docs/rounding.md has the arithmetic."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clquant import _arrays, _native
from clquant._arrays import Array, View
from clquant._context import DeviceLike, context_for
from clquant._native import ffi, lib
from clquant._quantize import Quantized, quantize


class Moments:
    """The sums over tokens that rounding needs for one stage: the matrices, [outputs, inputs], that read one input.

    `matrix_rows` has each matrix's rows. Only `misses` and `targets` need it.
    """

    def __init__(self, inputs: int, matrix_rows: Sequence[int] = (), *, device: DeviceLike = "auto") -> None:
        if min(matrix_rows, default=0) < 0:
            raise _native.invalid("matrix_rows cannot be negative")
        rows = ffi.new("uint64_t[]", list(matrix_rows))
        options = _native.options("clq_moments_options", inputs=inputs, matrix_rows=rows, matrix_count=len(rows))
        self.inputs = inputs
        self._context = context_for(device)
        self._handle = self._context._create(self, "moments", lib.clq_moments_create, options)

    @property
    def tokens(self) -> int:
        return int(lib.clq_moments_tokens(self._handle))

    def _add(self, function: Any, struct: str, arrays: dict[str, Array], **fields: int) -> None:
        views = {
            name: View(_arrays.dense(_arrays.floats_on_host(array)))
            for name, array in arrays.items()
            if array is not None
        }
        tensors = {name: view.tensor for name, view in views.items()}
        self._context._call(function, self._handle, _native.options(struct, **tensors, **fields))

    def add(
        self,
        inputs: Array,
        *,
        original_inputs: Array = None,
        misses: Array = None,
        targets: Array = None,
        token_weights: Array = None,
    ) -> None:
        """Adds a batch of tokens. `inputs` is [..., inputs], from the model as quantized so far.

        The other arrays make the rounding correct earlier layers' error. With W the matrices stacked in order, a
        token's miss is `W @ (original_inputs - inputs) + misses`, or else `targets - W @ inputs`.
        """
        arrays = {
            "inputs": inputs,
            "original_inputs": original_inputs,
            "misses": misses,
            "targets": targets,
            "token_weights": token_weights,
        }
        self._add(lib.clq_moments_add, "clq_activation_batch", arrays)

    def add_sums(
        self, hessian: Array, tokens: int, *, input_misses: Array = None, misses: Array = None, targets: Array = None
    ) -> None:
        """Adds finished sums: `x.T @ x`, `(original_inputs - x).T @ x`, `misses.T @ x` and `targets.T @ x`."""
        arrays = {"hessian": hessian, "input_misses": input_misses, "misses": misses, "targets": targets}
        self._add(lib.clq_moments_add_sums, "clq_moment_sums", arrays, tokens=tokens)

    def blend(self, other: "Moments", weight: float) -> None:
        """Adds `weight` times the Hessian of `other`: for an expert that saw few tokens."""
        self._context._call(lib.clq_moments_blend, self._handle, other._handle, weight)

    def importances(self) -> np.ndarray:
        """Each input channel's weighted sum of squares."""
        diagonal = np.empty(self.inputs, np.float32)
        self._context._call(lib.clq_moments_importances, self._handle, ffi.from_buffer("float[]", diagonal))
        return diagonal


class Rounding:
    """A stage's factored Hessian, which quantizes its matrices. The moments may be dropped once it is made.

    `damping` (0.01) is the share of the mean diagonal that is first added to the diagonal; the attribute is the one
    that passed. `correction` (0.5) is the share of the miss to make up for. `positive_scales` keeps symmetric int4 from
    negative scales. Name the `scheme` and `group_size` that it is for, if they are known: small groups then lose less.
    """

    def __init__(
        self,
        moments: Moments,
        *,
        damping: float | None = None,
        correction: float | None = None,
        positive_scales: bool = False,
        scheme: str | None = None,
        group_size: int | None = None,
    ) -> None:
        _native.refuse_zeros(damping=damping, group_size=group_size)
        if correction is not None and correction < 0:
            raise _native.invalid("correction cannot be negative")
        options = _native.options(
            "clq_rounding_options",
            damping=damping,
            correction=-1 if correction == 0 else correction,
            positive_scales=positive_scales,
            format=_native.options("clq_quantize_options", scheme=scheme, group_size=group_size) if scheme else None,
        )

        def create(_context: Any, *arguments: Any) -> Any:
            return lib.clq_rounding_create(moments._handle, options, *arguments)

        self._context = moments._context
        self.handle = self._context._create(self, "rounding", create)
        info = lib.clq_rounding_describe(self.handle)
        self.tokens: int = info.tokens
        self.dead_inputs: int = info.dead_inputs
        self.damping: float = info.damping
        self.damping_raises: int = info.damping_raises

    def quantize(
        self, weights: Array, scheme: str, *, matrix: int = 0, first_row: int = 0, **options: Any
    ) -> Quantized:
        """As `clquant.quantize()`, for the rows from `first_row` on of the stage's matrix number `matrix`."""
        if min(matrix, first_row) < 0:
            raise _native.invalid("matrix and first_row cannot be negative")
        options.setdefault("device", self._context)
        return quantize(weights, scheme, **options, _rounding=(self.handle, matrix, first_row))
