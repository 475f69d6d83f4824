"""Calibrating activation ranges."""

import math
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from clquant import _arrays, _native
from clquant._arrays import Array, View
from clquant._context import DeviceLike, Progress, context_for
from clquant._native import FilePath, ffi, lib

Record = TypeVar("Record", "Range", "Histogram")


@dataclass(frozen=True)
class Range:
    """A tensor's range, `low` to `high`. A value is quantized as rint(x / scale) + zero_point.

    `min`, `max` and `count` describe the finite values seen. The last two fields are estimated from the histogram.
    """

    method: str
    bits: int
    symmetric: bool
    scale: float
    zero_point: int
    low: float
    high: float
    min: float
    max: float
    count: int
    clipped_fraction: float
    sqnr_db: float | None


@dataclass(frozen=True, eq=False)
class Histogram:
    """What was seen of a tensor. A value x is counted in bin floor(|x| / width) of its side, unless it is zero."""

    width: float
    negative: NDArray[np.uint64]
    positive: NDArray[np.uint64]
    count: int
    zeros: int
    nans: int
    infinities: int
    ignored: int
    min: float
    max: float


def _record(kind: type[Record], row: Any, **converted: Any) -> Record:
    """Copies the fields of a C struct that have the same names."""
    return kind(
        **{item.name: getattr(row, item.name) for item in fields(kind) if item.name not in converted}, **converted
    )


def _name(name: str) -> bytes:
    """Names are UTF-8 whatever the locale."""
    if "\0" in name:
        raise _native.invalid(f"the name {name!r} holds a NUL character")
    return name.encode()


class Calibration(Mapping[str, Range]):
    """A table with a `Range` for each tensor's name. It comes from `Calibrator.compute()` or from `load()`."""

    def __init__(self, _handle: Any) -> None:
        self._handle = ffi.gc(_handle, lib.clq_calibration_destroy)
        self._ranges = {
            ffi.string(row.name).decode(): _record(
                Range,
                row,
                method=_native.text(lib.clq_method_name(row.method)),
                sqnr_db=None if math.isnan(row.sqnr_db) else row.sqnr_db,
            )
            for row in _native.rows(lib.clq_calibration_at, self._handle)
        }

    def __getitem__(self, name: str) -> Range:
        return self._ranges[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ranges)

    def __len__(self) -> int:
        return len(self._ranges)

    def __repr__(self) -> str:
        return f"<clquant.Calibration of {len(self)} tensors>"

    def save(
        self, path: FilePath, format: str = "json", *, tensorrt_header: str | None = None, force: bool = False
    ) -> None:
        """Writes the table as "json", "tensorrt" or "onnxruntime"."""
        chosen = _native.parse("table_format", format)
        options = _native.options("clq_table_options", format=chosen, tensorrt_header=tensorrt_header, force=force)
        _native.call(lib.clq_calibration_save, self._handle, _native.encode(path), options)

    @classmethod
    def load(cls, path: FilePath) -> "Calibration":
        """Reads the "json" format."""
        table = ffi.new("clq_calibration **")
        _native.call(lib.clq_calibration_load, _native.encode(path), table)
        return cls(table[0])

    def __getstate__(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self.save(Path(folder, "table.json"))
            return Path(folder, "table.json").read_bytes()

    def __setstate__(self, text: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "table.json").write_bytes(text)
            vars(self).update(vars(self.load(Path(folder, "table.json"))))


class Calibrator:
    """Counts batches of named tensors into exact histograms, in constant memory, and chooses a range for each name.

    The result depends on neither the order nor the sizes of the batches. `bins` is for each sign: a power of two from
    256 to 65536. Magnitudes above `ignore_beyond`, such as attention masks, are left out.
    """

    def __init__(
        self, *, bins: int | None = None, ignore_beyond: float | None = None, device: DeviceLike = "auto"
    ) -> None:
        _native.refuse_zeros(bins=bins, ignore_beyond=ignore_beyond)
        options = _native.options("clq_calibrator_options", bins=bins, ignore_beyond=ignore_beyond)
        self._open(device, lib.clq_calibrator_create, options)

    def _open(self, device: DeviceLike, function: Any, *arguments: Any) -> None:
        self._device = device
        self._context = context_for(device)
        self._handle = self._context._create(self, "calibrator", function, *arguments)

    def observe(self, name: str, x: Array) -> None:
        """Counts a batch of float values of any shape."""
        values = View(_arrays.flat(_arrays.floats_on_host(x)))
        self._context._call(lib.clq_calibrator_observe, self._handle, _name(name), values.tensor)

    def observe_files(
        self,
        paths: FilePath | Iterable[FilePath],
        *,
        name: str | None = None,
        dtype: Any = None,
        progress: Progress | None = None,
    ) -> None:
        """Counts files and folders of samples, as `clquant calibrate` does. `dtype` is that of .bin files."""
        listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        options = _native.options("clq_dataset_options", name=name, dtype=_arrays.dtype_code(dtype))
        dataset, context = ffi.new("clq_dataset **"), self._context
        try:
            context._call(lib.clq_dataset_open, context._handle, _native.strings(listed), len(listed), options, dataset)
            context._call(lib.clq_calibrator_observe_dataset, self._handle, dataset[0], ffi.NULL, progress=progress)
        finally:
            lib.clq_dataset_close(dataset[0])

    def compute(
        self,
        method: str = "minmax",
        *,
        bits: int = 8,
        asymmetric: bool = False,
        percentile: float | None = None,
        max_clipped: float | None = None,
        classic: bool = False,
        methods: Mapping[str, str] | None = None,
    ) -> Calibration:
        """Chooses ranges by "minmax", "percentile", "kl" (or "entropy") or "mse". One observation serves them all.

        `methods` maps patterns of names to other methods; the first that matches counts.
        """
        _native.refuse_zeros(bits=bits, percentile=percentile)
        rules = [(ffi.new("char[]", _name(name)), _native.parse("method", m)) for name, m in (methods or {}).items()]
        options = _native.options(
            "clq_calibrate_options",
            method=_native.parse("method", method),
            bits=bits,
            asymmetric=asymmetric,
            percentile=percentile,
            max_clipped=sys.float_info.min if max_clipped == 0 else max_clipped,
            classic=classic,
            rules=ffi.new("clq_method_rule[]", rules),
            rule_count=len(rules),
        )
        table = ffi.new("clq_calibration **")
        try:
            self._context._call(lib.clq_calibrator_compute, self._handle, options, table)
        except BaseException:
            lib.clq_calibration_destroy(table[0])
            raise
        return Calibration(table[0])

    def names(self) -> list[str]:
        with self._context._lock:
            return [ffi.string(row.name).decode() for row in _native.rows(lib.clq_calibrator_at, self._handle)]

    def histogram(self, name: str) -> Histogram:
        with self._context._lock:
            row = lib.clq_calibrator_find(self._handle, _name(name))
            if not row:
                raise KeyError(name)
            negative, positive = (
                np.array(ffi.unpack(side, row.bins), np.uint64) for side in (row.negative, row.positive)
            )
            return _record(Histogram, row, width=2.0**row.width_exponent, negative=negative, positive=positive)

    def plot(self, path: FilePath, *, force: bool = False) -> None:
        """Draws each histogram with every method's range, as SVG."""
        self._context._call(lib.clq_calibrator_plot, self._handle, ffi.NULL, _native.encode(path), force)

    def merge(self, other: "Calibrator") -> None:
        """Adds what `other` saw, with the same result as observing it here."""
        first, second = sorted((self._context, other._context), key=id)
        with first._lock, second._lock:
            self._context._call(lib.clq_calibrator_merge, self._handle, other._handle)

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Saves the histograms. A calibrator can also be pickled, to be sent to another process."""
        self._context._call(lib.clq_calibrator_save, self._handle, _native.encode(path), force)

    @classmethod
    def load(cls, path: FilePath, *, device: DeviceLike = "auto") -> "Calibrator":
        calibrator = cls.__new__(cls)
        calibrator._open(device, lib.clq_calibrator_load, _native.encode(path))
        return calibrator

    def __getstate__(self) -> tuple[bytes, DeviceLike]:
        size = ffi.new("size_t *")
        with self._context._lock:
            self._context._call(lib.clq_calibrator_serialize, self._handle, ffi.NULL, 0, size)
            state = ffi.new("char[]", size[0])
            self._context._call(lib.clq_calibrator_serialize, self._handle, state, size[0], size)
        return bytes(ffi.buffer(state)), self._device

    def __setstate__(self, pickled: tuple[bytes, DeviceLike]) -> None:
        state, device = pickled
        self._open(device, lib.clq_calibrator_deserialize, state, len(state))
