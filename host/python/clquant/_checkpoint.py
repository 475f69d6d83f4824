"""Quantizing and dequantizing a model."""

import math
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, overload

from clquant import _arrays, _in_memory, _native
from clquant._calibrate import Calibration
from clquant._context import Context, DeviceLike, Progress, context_for
from clquant._job import Job, JobRequest
from clquant._native import FilePath, ffi, lib

_ACTIVATIONS = {
    "none": lib.CLQ_ACTIVATIONS_NONE,
    "dynamic": lib.CLQ_ACTIVATIONS_DYNAMIC,
    "static": lib.CLQ_ACTIVATIONS_STATIC,
}
# Smaller differences are the chance of a few hundred tokens.
_NOTICEABLE_DB = 0.5


@dataclass(frozen=True)
class TensorReport:
    """What became of one tensor: it has a `scheme`, or a `reason` why it was not quantized.

    In a GGUF output, `stored_name` and `stored_type` are those of the tensor that holds it.
    """

    name: str
    shape: tuple[int, ...]
    scheme: str | None
    reason: str | None
    input_bytes: int
    output_bytes: int
    snr_db: float | None
    stored_name: str | None = None
    stored_type: str | None = None


@dataclass(frozen=True)
class StageReport:
    """How calibration went for the matrices that read one input.

    `snr_db` is of their output, on tokens that played no part in the rounding, and `plain_snr_db` is what rounding
    without data would have given there. `raised_damping` is set if the usual damping was too little.
    """

    names: tuple[str, ...]
    inputs: int
    tokens: int
    raised_damping: float | None
    snr_db: float | None
    plain_snr_db: float | None

    @property
    def is_worse_than_plain(self) -> bool:
        if self.snr_db is None or self.plain_snr_db is None:
            return False
        return self.snr_db < self.plain_snr_db - _NOTICEABLE_DB


@dataclass(frozen=True)
class CheckpointReport:
    """One output folder. `tensors` come worst first, and `snr_db` is over all that were quantized.

    `notes` say what to know when loading it. `output_bytes` counts the weights' files, and `total_bytes` every file.
    `size` is what its formats were chosen for, and `expected_damage` a calibrated estimate of that choice's loss.
    """

    path: Path | None
    scheme: str | None
    input_bytes: int
    converted_input_bytes: int
    output_bytes: int
    snr_db: float | None
    seconds: float
    tensors: list[TensorReport] = field(repr=False)
    notes: list[str] = field(default_factory=list)
    stages: list[StageReport] = field(default_factory=list, repr=False)
    total_bytes: int = 0
    size: str | None = None
    expected_damage: float | None = None

    @property
    def quantized_input_bytes(self) -> int:
        """The same as `converted_input_bytes`, under the name that it has in the JSON report."""
        return self.converted_input_bytes


def _tensor_report(row: Any) -> TensorReport:
    return TensorReport(
        name=_native.text(row.name),
        shape=_arrays.shape_of(row) if row.rank else (),
        scheme=_native.text(row.format.scheme) if row.format else None,
        reason=_native.optional_text(row.reason),
        input_bytes=row.input_bytes,
        output_bytes=row.output_bytes,
        snr_db=None if math.isnan(row.snr_db) else row.snr_db,
        stored_name=_native.optional_text(row.stored_name),
        stored_type=_native.optional_text(row.stored_type),
    )


def _reports(report: Any) -> list[CheckpointReport]:
    return [
        CheckpointReport(
            path=Path(_native.text(summary.path)) if summary.path else None,
            scheme=_native.optional_text(summary.scheme),
            input_bytes=summary.input_bytes,
            converted_input_bytes=summary.converted_input_bytes,
            output_bytes=summary.output_bytes,
            snr_db=None if math.isnan(summary.snr_db) else summary.snr_db,
            seconds=summary.seconds,
            tensors=[_tensor_report(row) for row in _native.rows(lib.clq_checkpoint_report_tensor, report, index)],
            notes=_native.text(summary.notes).splitlines(),
            total_bytes=summary.total_bytes,
            size=_native.optional_text(summary.size),
            expected_damage=None if math.isnan(summary.expected_damage) else summary.expected_damage,
        )
        for index, summary in enumerate(_native.rows(lib.clq_checkpoint_report_summary, report))
    ]


def _run(
    job: Any, model: FilePath, output: FilePath | None, options: Any, device: DeviceLike, progress: Progress | None
) -> list[CheckpointReport]:
    context, report = context_for(device), ffi.new("clq_checkpoint_report **")
    target = ffi.NULL if output is None else _native.encode(output)
    try:
        context._call(job, context._handle, _native.encode(model), target, options, report, progress=progress)
        return _reports(report[0])
    finally:
        lib.clq_checkpoint_report_destroy(report[0])


@contextmanager
def _activation_fields(activations: FilePath | Calibration | None) -> Iterator[dict[str, Any]]:
    if isinstance(activations, Calibration):
        with tempfile.TemporaryDirectory() as folder:
            activations.save(table := Path(folder, "activations.json"))
            yield {"activation_table": table}
    elif isinstance(activations, str) and activations in _ACTIVATIONS:
        yield {"activations": _ACTIVATIONS[activations]}
    else:
        yield {"activation_table": activations}


def _patterns(patterns: str | Iterable[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def _override(key: str, value: str | float | bool) -> str:
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            return f"{key}={kind.__name__}:{str(value).lower() if kind is bool else value}"
    raise _native.invalid(f"override_kv takes a str, an int, a float or a bool, and {key!r} has {value!r}")


def _finish(context: Context, job: Job) -> CheckpointReport:
    report = ffi.new("clq_checkpoint_report **")
    try:
        context._call(lib.clq_job_finish, job.handle, report)
        return _reports(report[0])[0]
    finally:
        lib.clq_checkpoint_report_destroy(report[0])


def _run_calibrated(
    request: JobRequest, settings: dict[str, Any], device: DeviceLike, progress: Progress | None
) -> list[CheckpointReport]:
    start, context, reports = time.perf_counter(), context_for(device), []
    if request.fields["dry_run"] and not request.fields["sizes"]:
        with request.open(context, {}, dry_run=True) as job:
            return [_finish(context, job)]
    if request.output is None and not request.fields["dry_run"]:
        raise _native.invalid("only a dry run can do without an output")
    from clquant._forward.data import Settings
    from clquant._forward.job import calibrated

    with calibrated(context, request, Settings(**settings), progress or (lambda *_: None)) as outputs:
        for each in outputs:
            each.job.set_amaxes(each.outcome.input_amaxes, each.outcome.cache_amaxes)
            report = _finish(context, each.job)
            reports.append(replace(report, stages=each.outcome.stages, seconds=time.perf_counter() - start))
    return reports


def _joined(items: Any, what: str) -> str | None:
    if isinstance(items, str) and "," in items:
        raise _native.invalid(f"give several {what} as a list: {items.split(',')}")
    return None if items is None else str(items) if isinstance(items, str | Real) else ",".join(map(str, items))


@overload
def quantize_checkpoint(
    model: FilePath | Any,
    output: FilePath | None,
    scheme: str | None = ...,
    *,
    size: int | str | None = ...,
    plot: FilePath | None = ...,
    recipe: FilePath | None = ...,
    save_recipe: FilePath | None = ...,
    scale_rule: str | None = ...,
    group_size: int | None = ...,
    asymmetric: bool = ...,
    ignore: str | Iterable[str] = ...,
    include: str | Iterable[str] = ...,
    layer_schemes: Mapping[str, str] | None = ...,
    embeddings: str | None = ...,
    dtype: Any = ...,
    activations: FilePath | Calibration | None = ...,
    calibration: Any = ...,
    samples: int | None = ...,
    sample_length: int | None = ...,
    seed: int | None = ...,
    kv_cache: str | None = ...,
    tokenizer: Any = ...,
    imatrix: FilePath | None = ...,
    save_imatrix: FilePath | None = ...,
    pure: bool = ...,
    tensor_types: Mapping[str, str] | None = ...,
    output_tensor_type: str | None = ...,
    token_embedding_type: str | None = ...,
    leave_output_tensor: bool = ...,
    allow_requantize: bool = ...,
    override_kv: Mapping[str, str | float | bool] | None = ...,
    split_max_size: int | None = ...,
    split_max_tensors: int | None = ...,
    keep_split: bool = ...,
    dry_run: bool = ...,
    force: bool = ...,
    progress: Progress | None = ...,
    device: DeviceLike = ...,
) -> CheckpointReport: ...
@overload
def quantize_checkpoint(
    model: FilePath | Any,
    output: FilePath | None,
    scheme: str | list[str] | None = ...,
    *,
    size: list[Any],
    **options: Any,
) -> list[CheckpointReport]: ...
@overload
def quantize_checkpoint(
    model: FilePath | Any, output: FilePath | None, scheme: list[str], *, size: int | str, **options: Any
) -> CheckpointReport: ...
@overload
def quantize_checkpoint(
    model: FilePath | Any, output: FilePath | None, scheme: list[str], *, size: None = ..., **options: Any
) -> list[CheckpointReport]: ...
def quantize_checkpoint(  # type: ignore[misc]
    model: FilePath | Any,
    output: FilePath | None,
    scheme: str | list[str] | None = None,
    *,
    size: int | str | list[Any] | None = None,
    plot: FilePath | None = None,
    recipe: FilePath | None = None,
    save_recipe: FilePath | None = None,
    scale_rule: str | None = None,
    group_size: int | None = None,
    asymmetric: bool = False,
    ignore: str | Iterable[str] = (),
    include: str | Iterable[str] = (),
    layer_schemes: Mapping[str, str] | None = None,
    embeddings: str | None = None,
    dtype: Any = None,
    activations: FilePath | Calibration | None = None,
    calibration: Any = None,
    samples: int | None = None,
    sample_length: int | None = None,
    seed: int | None = None,
    kv_cache: str | None = None,
    tokenizer: Any = None,
    imatrix: FilePath | None = None,
    save_imatrix: FilePath | None = None,
    pure: bool = False,
    tensor_types: Mapping[str, str] | None = None,
    output_tensor_type: str | None = None,
    token_embedding_type: str | None = None,
    leave_output_tensor: bool = False,
    allow_requantize: bool = False,
    override_kv: Mapping[str, str | float | bool] | None = None,
    split_max_size: int | None = None,
    split_max_tensors: int | None = None,
    keep_split: bool = False,
    dry_run: bool = False,
    force: bool = False,
    progress: Progress | None = None,
    device: DeviceLike = "auto",
) -> CheckpointReport | list[CheckpointReport]:
    """Writes a compressed-tensors checkpoint or a GGUF file, as `clquant quantize` does. An interrupted job resumes.

    `model` is a folder, a safetensors file, or ORG/NAME in the Hugging Face cache. A list of several schemes writes
    `output`/SCHEME for each. `activations` is "none", "dynamic", or a calibration table or its path, for static scales.
    `embeddings` is an integer scheme for the token embeddings, and `dtype` the type of the floats that are left.
    `progress(item, done, total)` counts bytes, and an exception from it ends the job.

    `calibration` rounds with data, and needs the extra `clquant[transformers]`. It is "self", a path, a list of texts
    or chats, token ids, or a mapping of the model's inputs. With it, `activations` may be "static", and `kv_cache`
    "fp8". `model` may also be a transformers model in memory, which is left as it is, with its `tokenizer`.

    `size` is in bytes, or a text such as "80MiB" or "4.25bpw". The formats are then chosen to lose least within it, and
    `scheme` may list the candidates. A list of sizes gives a report for each, and `plot` saves an SVG of the choice.
    `save_recipe` saves the plan as JSON, and `recipe` follows such a file in place of a scheme.

    An `output` that ends with .gguf is a GGUF file, and its `scheme` a mix such as "Q4_K_M". The keywords from
    `imatrix` to `keep_split` are the command's flags. `tensor_types` maps regular expressions to types, `override_kv`
    maps keys to their values, and `split_max_size` is in bytes.
    """
    _native.refuse_zeros(group_size=group_size, split_max_size=split_max_size, split_max_tensors=split_max_tensors)
    schemes, sizes = _joined(scheme, "schemes"), _joined(size, "sizes")
    if scheme is None and size is None and recipe is None:
        raise _native.invalid("a scheme, a size or a recipe is needed")
    settings: dict[str, Any] = {"samples": samples, "sample_length": sample_length, "seed": seed}
    for name, value in {**settings, "kv_cache": kv_cache}.items():
        if calibration is None and value is not None:
            raise _native.invalid(f"{name} needs calibration")
    if calibration is None and activations == "static":
        raise _native.invalid('the activations "static" need calibration')
    if kv_cache not in (None, "fp8"):
        raise _native.invalid(f'kv_cache takes "fp8", not {kv_cache!r}')
    with _activation_fields(activations) as activation_fields, _in_memory.as_path(model, tokenizer, output) as path:
        fields = dict(
            scheme=schemes,
            sizes=sizes,
            plot=plot,
            recipe=recipe,
            save_recipe=save_recipe,
            scale_rule=_native.parse("scale_rule", scale_rule),
            group_size=group_size,
            asymmetric=asymmetric,
            ignore=_patterns(ignore),
            include=_patterns(include),
            layer_schemes=_patterns(f"{pattern}={name}" for pattern, name in (layer_schemes or {}).items()),
            embeddings=embeddings,
            dtype=_arrays.dtype_code(dtype),
            dry_run=dry_run,
            force=force,
            imatrix=imatrix,
            save_imatrix=save_imatrix,
            pure=pure,
            tensor_types=[f"{expression}={name}" for expression, name in (tensor_types or {}).items()],
            output_tensor_type=output_tensor_type,
            token_embedding_type=token_embedding_type,
            leave_output_tensor=leave_output_tensor,
            allow_requantize=allow_requantize,
            override_kv=[_override(key, value) for key, value in (override_kv or {}).items()],
            split_max_size=split_max_size,
            split_max_tensors=split_max_tensors,
            keep_split=keep_split,
            **activation_fields,
        )
        request = JobRequest(path, output, fields, kv_cache is not None)
        if calibration is None:
            reports = _run(lib.clq_quantize_checkpoint, path, output, request.options(), device, progress)
        else:
            settings |= {
                "data": calibration,
                "tokenizer": tokenizer,
                "model_in_memory": None if path is model else model,
            }
            reports = _run_calibrated(request, settings, device, progress)
    return reports[0] if isinstance(scheme if size is None else size, str | Real | None) else reports


def dequantize_checkpoint(
    model: FilePath,
    output: FilePath,
    *,
    dtype: Any = None,
    force: bool = False,
    progress: Progress | None = None,
    device: DeviceLike = "auto",
) -> CheckpointReport:
    """Writes a checkpoint of plain floats from a quantized one, as `clquant dequantize` does."""
    options = _native.options("clq_dequantize_checkpoint_options", dtype=_arrays.dtype_code(dtype), force=force)
    return _run(lib.clq_dequantize_checkpoint, model, output, options, device, progress)[0]
