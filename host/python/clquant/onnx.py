"""Calibrating an ONNX model in constant memory, and handing the ranges to ONNX Runtime's quantizer."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

try:
    import onnx
    import onnxruntime
except ImportError as error:
    raise ImportError("clquant.onnx needs ONNX and ONNX Runtime: pip install onnx onnxruntime") from error

from clquant import _arrays, _native
from clquant._calibrate import Calibrator, Range
from clquant._errors import OutputExistsError, warn
from clquant._native import FilePath

__all__ = ["calibrate", "quantize"]

_FLOATS = {onnx.TensorProto.FLOAT: np.float32, onnx.TensorProto.FLOAT16: np.float16}
_PER_CHANNEL_OPSET = 13
_LARGEST_SINGLE_FILE = 2**31 - 2**24


def _load(model: FilePath | onnx.ModelProto) -> tuple[onnx.ModelProto, str]:
    """A copy with the type of every tensor, and the folder of its external weights, which stay on disk."""
    if isinstance(model, onnx.ModelProto):
        return onnx.shape_inference.infer_shapes(model), os.getcwd()
    loaded = onnx.load(os.fspath(model), load_external_data=False)
    return onnx.shape_inference.infer_shapes(loaded), str(Path(model).absolute().parent)


def _activations(graph: onnx.GraphProto, op_types: Sequence[str] | None) -> dict[str, onnx.ValueInfoProto]:
    """The float tensors that are not weights, and go into or come out of these kinds of node."""
    used = {
        name for node in graph.node if not op_types or node.op_type in op_types for name in (*node.input, *node.output)
    }
    used -= {weights.name for weights in graph.initializer}
    values = (*graph.input, *graph.value_info, *graph.output)
    return {value.name: value for value in values if value.name in used and value.type.tensor_type.elem_type in _FLOATS}


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _quantizable_op_types() -> list[str]:
    from onnxruntime.quantization.registry import QDQRegistry, QLinearOpsRegistry

    return sorted({*QDQRegistry, *QLinearOpsRegistry})


def _open_session(
    model: FilePath | onnx.ModelProto, op_types: Sequence[str] | None, providers: Sequence[Any] | None
) -> tuple[onnxruntime.InferenceSession, list[str]]:
    """A session that has every activation as an output, and their names."""
    exposed, folder = _load(model)
    activations = _activations(exposed.graph, _listed(op_types or _quantizable_op_types()))
    if not activations:
        raise _native.invalid("the model has no float tensor at a node that could be quantized")
    at_edges = {value.name for value in (*exposed.graph.input, *exposed.graph.output)}
    exposed.graph.output.extend(value for name, value in activations.items() if name not in at_edges)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    # Between batches the cores are needed for counting.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(exposed.SerializeToString(), options, providers or ["CPUExecutionProvider"])
    return session, list(activations)


def _feeds(batches: Any, inputs: list[str]) -> Iterator[dict[str, Any]]:
    if isinstance(batches, Mapping | np.ndarray) or _arrays.is_torch(batches):
        raise _native.invalid("give a list or a generator of batches, not one batch")
    for batch in iter(batches.get_next, None) if hasattr(batches, "get_next") else batches:
        if not isinstance(batch, Mapping):
            if len(inputs) != 1:
                raise _native.invalid(f"each batch must be a dict with the model's inputs: {', '.join(inputs)}")
            batch = {inputs[0]: batch}
        yield {name: np.asarray(_arrays.on_host(x) if _arrays.is_torch(x) else x) for name, x in batch.items()}


def _observe(session: onnxruntime.InferenceSession, names: list[str], feed: dict[str, Any], into: Calibrator) -> None:
    computed = [output.name for output in session.get_outputs() if output.name not in feed]
    values = dict(zip(computed, session.run(computed, feed), strict=True)) | feed
    for name in names:
        if values[name].size:
            into.observe(name, values[name])


def calibrate(
    model: FilePath | onnx.ModelProto,
    batches: Iterable[Any],
    calibrator: Calibrator | None = None,
    *,
    op_types: Sequence[str] | None = None,
    providers: Sequence[Any] | None = None,
) -> Calibrator:
    """Runs the model on each batch in ONNX Runtime, and observes the float tensors at nodes that it can quantize.

    A batch is a dict of inputs, or an array for a model with one input; a CalibrationDataReader works too. Only one
    batch's tensors are in memory at a time. `op_types` narrows the kinds of node.
    """
    calibrator = calibrator or Calibrator()
    session, names = _open_session(model, op_types, providers)
    count = 0
    for feed in _feeds(batches, [value.name for value in session.get_inputs()]):
        _observe(session, names, feed, calibrator)
        count += 1
    if not count:
        raise _native.invalid("there are no batches; a generator or a reader can be used only once")
    return calibrator


def _ends(row: Range, dtype: Any) -> tuple[Any, Any]:
    """ONNX Runtime's activations have zero points, so a symmetric range need not cover values that never came."""
    low, high = (max(row.low, row.min), min(row.high, row.max)) if row.symmetric and row.count else (row.low, row.high)
    return np.array(min(low, 0), dtype), np.array(max(high, 0), dtype)


def _ranges(graph: onnx.GraphProto, table: Mapping[str, Range], op_types: Sequence[str]) -> Any:
    from onnxruntime.quantization.calibrate import CalibrationMethod, TensorsData

    activations = _activations(graph, op_types)
    if not activations:
        raise _native.invalid(f"the model has no float tensor at a node of these types: {', '.join(op_types)}")
    if missing := [name for name in activations if name not in table]:
        raise _native.invalid(
            f"the table has no range for {missing[0]!r} ({len(missing)} of {len(activations)} tensors are missing); "
            "calibrate this model, with the same op_types"
        )
    ends = {name: _ends(table[name], _FLOATS[value.type.tensor_type.elem_type]) for name, value in activations.items()}
    return TensorsData(CalibrationMethod.MinMax, ends)


def _save(model: onnx.ModelProto, output: Path) -> None:
    """Whole or not at all. Weights too large for one file go to OUTPUT.data."""
    external = sum(len(weights.raw_data) for weights in model.graph.initializer) > _LARGEST_SINGLE_FILE
    weights_name = f"{output.name}.data"
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=f".{output.name}.") as folder:
        onnx.save(model, str(Path(folder, output.name)), save_as_external_data=external, location=weights_name)
        for name in [weights_name, output.name] if external else [output.name]:
            with open(Path(folder, name), "rb") as written:
                os.fsync(written.fileno())
            os.replace(Path(folder, name), output.with_name(name))


def _saturates_here() -> bool:
    """Without VNNI, x86 processors add each pair of 8-bit products in 16 bits, which the largest products overflow."""
    make, types = onnx.helper, onnx.TensorProto
    graph = make.make_graph(
        [make.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "saturation",
        [make.make_tensor_value_info("x", types.UINT8, [2, 4])],
        [make.make_tensor_value_info("y", types.INT32, [2, 2])],
        [onnx.numpy_helper.from_array(np.full((4, 2), 127, np.int8), "w")],
    )
    probe = make.make_model(graph, ir_version=7, opset_imports=[make.make_opsetid("", _PER_CHANNEL_OPSET)])
    session = onnxruntime.InferenceSession(probe.SerializeToString(), providers=["CPUExecutionProvider"])
    (sums,) = session.run(None, {"x": np.full((2, 4), 255, np.uint8)})
    return bool((sums != 4 * 255 * 127).any())


def quantize(
    model: FilePath | onnx.ModelProto,
    output: FilePath,
    table: Mapping[str, Range],
    *,
    activation_type: Literal["int8", "uint8"] = "int8",
    per_channel: bool = True,
    reduce_range: bool = False,
    op_types: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] = (),
    extra_options: Mapping[str, Any] | None = None,
    force: bool = False,
) -> None:
    """Writes a QDQ model with int8 weights, by ONNX Runtime's quantizer with the ranges in `table`.

    The options mean what they do to its quantize_static(). `reduce_range` gives weights 7 bits, which ONNX Runtime
    needs on x86 processors without VNNI to avoid saturating. On such a processor, leaving it out gives a warning.
    """
    from onnxruntime.quantization import QDQQuantizer, QuantType

    target = Path(output)
    if target.exists() and not isinstance(model, onnx.ModelProto) and target.samefile(model):
        raise _native.invalid(f"{target} is the input")
    if os.path.lexists(target) and not force:
        raise OutputExistsError(f"{target} exists; force=True replaces it", _native.lib.CLQ_OUTPUT_EXISTS)
    types = {"int8": QuantType.QInt8, "uint8": QuantType.QUInt8}
    op_types = _listed(op_types or _quantizable_op_types())
    loaded, folder = _load(model)
    if per_channel and any(o.domain in ("", "ai.onnx") and o.version < _PER_CHANNEL_OPSET for o in loaded.opset_import):
        raise _native.invalid(
            f"per-channel weights need opset {_PER_CHANNEL_OPSET}: give per_channel=False, or calibrate and quantize "
            f"onnx.version_converter.convert_version(model, {_PER_CHANNEL_OPSET})"
        )
    onnx.load_external_data_for_model(loaded, folder)
    # This tells the quantizer that shapes are known, so that it does not infer them again.
    loaded.metadata_props.extend(
        onnx.StringStringEntryProto(key=key, value="onnxruntime.quant")
        for key in {"onnx.infer"} - {entry.key for entry in loaded.metadata_props}
    )
    quantizer = QDQQuantizer(
        loaded,
        per_channel=per_channel,
        reduce_range=reduce_range,
        weight_qType=QuantType.QInt8,
        activation_qType=_native.choose("activation_type", activation_type, types),
        tensors_range=_ranges(loaded.graph, table, op_types),
        nodes_to_quantize=[],
        nodes_to_exclude=_listed(nodes_to_exclude),
        op_types_to_quantize=op_types,
        extra_options=dict(extra_options or {}),
    )
    quantizer.quantize_model()
    quantizer.model.topological_sort()
    _save(quantizer.model.model, target)
    if not reduce_range and _saturates_here():
        warn(
            "this processor has no VNNI, so ONNX Runtime's int8 sums saturate on it and the model may lose accuracy; "
            "give reduce_range=True if the model is to run on such a processor"
        )
