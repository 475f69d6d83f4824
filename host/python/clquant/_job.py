"""A model's weights as floats, and a checkpoint that is written a few tensors at a time."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clquant import _arrays, _native
from clquant._arrays import Array, View
from clquant._context import Context
from clquant._native import FilePath, ffi, lib


@dataclass(frozen=True)
class StoredTensor:
    shape: tuple[int, ...]
    dtype: str | None  # the float type that holds it exactly, if one does
    stored_bytes: int


def nearest_folder(output: Path) -> Path:
    """The folder that an output will be in, or the nearest above it that exists: a place for large scratch files."""
    return next(folder for folder in output.absolute().parents if folder.is_dir())


class Source:
    """A `clq_model`, which somebody else closes."""

    def __init__(self, context: Context, handle: Any, path: FilePath) -> None:
        self._context, self._handle, self.path = context, handle, path
        folder = _native.optional_text(lib.clq_model_folder(handle))
        self.folder = Path(folder) if folder else None
        self._repeated: dict[str, str] = {}
        self.tensors = {
            _native.text(row.name): StoredTensor(
                _arrays.shape_of(row) if row.rank else (), _arrays.DTYPE_NAMES.get(row.dtype), row.stored_bytes
            )
            for row in _native.rows(lib.clq_model_tensor_at, handle)
        }

    def repeat(self, name: str, other_name: str) -> None:
        """Lists a tensor under a second name too."""
        self._repeated[other_name] = name
        self.tensors[other_name] = replace(self.tensors[name], stored_bytes=0)

    def read(self, name: str, values: Array) -> None:
        name = self._repeated.get(name, name)
        self._context._call(lib.clq_model_read, self._handle, _native.encode(name), View(values).tensor)


@contextmanager
def open_source(context: Context, path: FilePath) -> Iterator[Source]:
    opened = ffi.new("clq_model **")
    try:
        context._call(lib.clq_model_open, context._handle, _native.encode(path), opened)
        yield Source(context, opened[0], path)
    finally:
        lib.clq_model_close(opened[0])


class Job:
    """A `clq_job`, which somebody else closes."""

    def __init__(self, context: Context, handle: Any, model: FilePath, saves_importances: bool) -> None:
        self.context, self.handle, self.saves_importances = context, handle, saves_importances
        self.wants_positive_scales = False
        self.source = Source(context, lib.clq_job_model(handle), model)
        self._rows = {_native.text(row.name): row for row in _native.rows(lib.clq_job_tensor_at, handle)}
        self.quantized = {name for name, row in self._rows.items() if row.format}
        self.needs_input_amax = {
            name for name in self.quantized if self._rows[name].activations == lib.CLQ_ACTIVATIONS_STATIC
        }
        self.needs_cache_amax = {name for name, row in self._rows.items() if row.needs_cache_amax}

    def format_of(self, names: Iterable[str]) -> dict[str, Any]:
        """That of the largest of the tensors."""
        format = self._rows[max(names, key=lambda name: self.source.tensors[name].shape)].format
        return {"scheme": _native.text(format.scheme), "group_size": format.group_size or None}

    def is_done(self, name: str) -> bool:
        return bool(lib.clq_job_find(self.handle, _native.encode(name)).is_done)

    def run(self, names: Iterable[str], rounding: Any = ffi.NULL) -> None:
        self.context._call(lib.clq_job_run, self.handle, _native.strings(names), rounding)

    def read_written(self, name: str, values: Array) -> None:
        self.context._call(lib.clq_job_read_written, self.handle, _native.encode(name), View(values).tensor)

    def round_to_nearest(self, name: str, rows: Array) -> Array:
        """What some f32 rows of a tensor would become without data. Nothing is written."""
        given, quantized, context = View(rows), ffi.new("clq_quantized *"), self.context
        rounded = View(_arrays.empty(tuple(rows.shape), lib.CLQ_F32, rows))
        _native.call(lib.clq_quantized_describe, given.tensor, self._rows[name].format, quantized)
        try:
            _native.call(lib.clq_quantized_allocate, quantized)
            context._call(lib.clq_quantize, context._handle, given.tensor, ffi.NULL, quantized)
            context._call(lib.clq_dequantize, context._handle, quantized, rounded.tensor)
        finally:
            lib.clq_quantized_free(quantized)
        return rounded.array

    def set_importances(self, names: Iterable[str], mean_squares: Array, tokens: int) -> None:
        for name in names:
            arguments = (self.handle, _native.encode(name), View(mean_squares).tensor, tokens)
            self.context._call(lib.clq_job_set_importances, *arguments)

    def save_importances(self) -> None:
        self.context._call(lib.clq_job_save_importances, self.handle)

    def set_amaxes(self, inputs: Mapping[str, float], caches: Mapping[str, float]) -> None:
        for function, amaxes in ((lib.clq_job_set_input_amax, inputs), (lib.clq_job_set_cache_amax, caches)):
            for name, amax in amaxes.items():
                self.context._call(function, self.handle, _native.encode(name), amax)


@dataclass(frozen=True)
class JobRequest:
    """`fields` are those of `clq_checkpoint_options`."""

    model: FilePath
    output: FilePath | None
    fields: Mapping[str, Any]
    fp8_kv_cache: bool
    recipe: str | None = None  # the text of one that a budget chose

    def options(self, **changes: Any) -> Any:
        fields = {key: _native.strings(item) if isinstance(item, list) else item for key, item in self.fields.items()}
        return _native.options("clq_checkpoint_options", **{**fields, **changes})

    def arguments(self, record: Mapping[str, Any], **changes: Any) -> tuple[Any, ...]:
        """The model, the output and both options, as a job or a budget is opened with them."""
        options = _native.options(
            "clq_job_options", calibration=json.dumps(record), fp8_kv_cache=self.fp8_kv_cache, recipe=self.recipe
        )
        output = ffi.NULL if self.output is None else _native.encode(self.output)
        return _native.encode(self.model), output, self.options(**changes), options

    @contextmanager
    def open(self, context: Context, record: Mapping[str, Any], dry_run: bool = False) -> Iterator[Job]:
        arguments, opened = self.arguments(record, dry_run=dry_run), ffi.new("clq_job **")
        try:
            context._call(lib.clq_job_open, context._handle, *arguments, opened)
            yield Job(context, opened[0], self.model, self.fields.get("save_imatrix") is not None)
        finally:
            lib.clq_job_close(opened[0])
