"""Calibration tables against ONNX Runtime's own files, quantizer and entropy search."""

import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession
from onnxruntime.quantization import QuantType, create_calibrator, quantize_static, write_calibration_table
from onnxruntime.quantization.calibrate import CalibrationDataReader, HistogramCollector
from safetensors.numpy import save_file

COMMAND = Path(os.environ["CLQUANT_NATIVE_DIR"]) / "clquant"
NAMES = ["input", "onnx::MatMul_7", "/fc/output"]


def calibrate(*arguments):
    run = subprocess.run(
        [COMMAND, "calibrate", "--device", "reference", "--json", *map(str, arguments)], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)["tensors"]


class Reader(CalibrationDataReader):
    def __init__(self, batches):
        self.batches = iter(batches)

    def get_next(self):
        return next(({"input": batch} for batch in self.batches), None)


@pytest.fixture
def batches(tmp_path):
    """Also leaves model.onnx, two matrix products, and its activations in samples/."""
    random = np.random.default_rng(0)
    weights = [numpy_helper.from_array(random.standard_normal((32, 32), np.float32), f"w{i}") for i in range(2)]
    nodes = [helper.make_node("MatMul", [NAMES[i], f"w{i}"], [NAMES[i + 1]]) for i in range(2)]
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [64, 32]) for name in NAMES]

    def model(outputs):
        graph = helper.make_graph(nodes, "two", values[:1], outputs, weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)

    onnx.save(model(values[2:]), tmp_path / "model.onnx")
    session = InferenceSession(model(values[1:]).SerializeToString())
    inputs = [random.standard_normal((64, 32), np.float32) + 1 for _ in range(12)]
    (tmp_path / "samples").mkdir()
    for i, batch in enumerate(inputs):
        tensors = dict(zip(NAMES, [batch, *session.run(None, {"input": batch})], strict=True))
        save_file(tensors, tmp_path / "samples" / f"{i}.safetensors")
    return inputs


def test_minmax_file_is_the_one_onnxruntime_writes(tmp_path, batches):
    theirs = create_calibrator(tmp_path / "model.onnx", augmented_model_path=str(tmp_path / "augmented.onnx"))
    theirs.collect_data(Reader(batches))
    write_calibration_table(theirs.compute_data(), str(tmp_path))
    calibrate(tmp_path / "samples", "--asymmetric", "--format", "onnxruntime", "-o", tmp_path / "ours.json")
    assert json.loads((tmp_path / "ours.json").read_text()) == json.loads((tmp_path / "calibration.json").read_text())


@pytest.mark.parametrize("route", ["cache", "overrides"])
@pytest.mark.parametrize("symmetric", [True, False])
def test_onnxruntime_quantizes_with_our_ranges(tmp_path, batches, route, symmetric):
    cache = tmp_path / "cache.json"
    flags = [] if symmetric else ["--asymmetric"]
    table = calibrate(tmp_path / "samples", "--method", "mse", *flags, "--format", "onnxruntime", "-o", cache)
    extra = {"ActivationSymmetric": symmetric}
    if route == "overrides":
        extra["TensorQuantOverrides"] = {
            name: [{"rmin": np.float32(row["low"]), "rmax": np.float32(row["high"])}] for name, row in table.items()
        }
    quantize_static(
        tmp_path / "model.onnx",
        tmp_path / "qdq.onnx",
        None if route == "cache" else Reader([np.zeros_like(batches[0])]),
        activation_type=QuantType.QInt8 if symmetric else QuantType.QUInt8,
        extra_options=extra,
        calibration_cache_path=cache if route == "cache" else None,
    )
    stored = {item.name: numpy_helper.to_array(item) for item in onnx.load(tmp_path / "qdq.onnx").graph.initializer}
    for name in NAMES:
        assert stored[f"{name}_scale"] == pytest.approx(table[name]["scale"], rel=1e-6)
        assert stored[f"{name}_zero_point"] == table[name]["zero_point"]


def test_percentiles_are_numpys_within_a_bin(tmp_path):
    values = np.random.default_rng(1).laplace(size=(1000, 200)).astype(">f4")
    np.save(tmp_path / "x.npy", np.asfortranarray(values))
    width = 16 / 4096
    for percentile in (50, 99, 99.9):
        flags = [tmp_path / "x.npy", "--method", "percentile", "--percentile", percentile]
        assert calibrate(*flags)["input"]["high"] == pytest.approx(np.percentile(abs(values), percentile), abs=width)
    row = calibrate(*flags, "--asymmetric")["input"]
    assert [row["low"], row["high"]] == pytest.approx(np.percentile(values, [0.1, 99.9]), abs=2 * width)


def test_kl_loses_no_more_than_onnxruntimes_entropy_search(tmp_path):
    normal = np.random.default_rng(2).standard_normal(1 << 20, np.float32)
    for name, values in {"normal": normal, "relu": np.maximum(normal, 0), "cubed": normal**3}.items():
        collector = HistogramCollector("entropy", True, 2048, 128, 99.999, "same")
        collector.collect({name: [values]})
        theirs = max(abs(float(end)) for end in collector.compute_collection_result()[name][:2])
        np.save(tmp_path / "x.npy", values)
        ours = calibrate(tmp_path / "x.npy", "--method", "kl", "--bins", 2048)["input"]["high"]
        errors = [np.mean((values - np.rint(values * 127 / t).clip(-127, 127) * t / 127) ** 2) for t in (ours, theirs)]
        assert 10 * np.log10(errors[0] / errors[1]) < 1, name


def test_plot_is_xml_whatever_the_names(tmp_path):
    names = ["<script>&'\"", "bell\a", "é" * 100]
    save_file({name: np.linspace(-1, 3, 1000, dtype=np.float32) for name in names}, tmp_path / "x.safetensors")
    calibrate(tmp_path / "x.safetensors", "--plot", tmp_path / "plot.svg")
    texts = [text.text for text in ElementTree.parse(tmp_path / "plot.svg").iterfind(".//{*}text")]
    assert {"<script>&'\"", "bell?", "…" + "é" * 42, "±3"} <= set(texts)
    assert [texts.count(method) for method in ("minmax", "percentile", "kl", "mse")] == [3] * 4
