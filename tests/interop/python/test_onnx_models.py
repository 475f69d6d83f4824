import shutil
import warnings
import weakref
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import CalibrationDataReader, quantize_static

import clquant

BATCHES = list(np.random.default_rng(0).standard_normal((4, 8, 3, 32, 32), np.float32))


class Reader(CalibrationDataReader):
    def __init__(self):
        self.batches = iter(BATCHES)

    def get_next(self):
        return next(({"input": batch} for batch in self.batches), None)


def run(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, {"input": BATCHES[0]})[0]


def initializers(path):
    return {weights.name: onnx.numpy_helper.to_array(weights) for weights in onnx.load(path).graph.initializer}


def test_minmax_gives_the_model_that_onnxruntime_makes_alone(inputs, tmp_path):
    model = shutil.copy(inputs / "model.onnx", tmp_path)
    quantize_static(model, tmp_path / "theirs.onnx", Reader(), per_channel=True)
    clquant.onnx.quantize(model, tmp_path / "ours.onnx", clquant.onnx.calibrate(model, Reader()).compute())
    ours, theirs = initializers(tmp_path / "ours.onnx"), initializers(tmp_path / "theirs.onnx")
    assert ours.keys() == theirs.keys() >= {"input_scale", "relu1_zero_point"}
    for name, values in theirs.items():
        np.testing.assert_allclose(ours[name], values, rtol=1e-5, err_msg=name)


@pytest.mark.parametrize("method", ["percentile", "entropy", "mse"])
def test_the_ranges_reach_the_model(inputs, tmp_path, method):
    model, output = onnx.load(inputs / "model.onnx"), tmp_path / "int8.onnx"
    table = clquant.onnx.calibrate(model, BATCHES).compute(method)
    clquant.onnx.quantize(model, output, table, activation_type="uint8")
    assert model == onnx.load(inputs / "model.onnx")
    onnx.checker.check_model(output)
    assert initializers(output)["relu2_scale"] == pytest.approx(table["relu2"].high / 255)
    expected = run(inputs / "model.onnx")
    assert np.linalg.norm(run(output) - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize("reduce_range", [False, True])
def test_a_processor_without_vnni_gets_a_warning(inputs, tmp_path, reduce_range):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    saturates = "avx2" in flags and not flags & {"avx512_vnni", "avx_vnni"}
    table = clquant.onnx.calibrate(inputs / "model.onnx", BATCHES).compute()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        clquant.onnx.quantize(inputs / "model.onnx", tmp_path / "int8.onnx", table, reduce_range=reduce_range)
    assert sum("reduce_range=True" in str(warning.message) for warning in caught) == (saturates and not reduce_range)


def test_weights_in_their_own_file(inputs, tmp_path):
    model = tmp_path / "split.onnx"
    onnx.save(onnx.load(inputs / "model.onnx"), model, save_as_external_data=True, location="split.data")
    for source in (model, inputs / "model.onnx"):
        clquant.onnx.quantize(
            source, tmp_path / f"int8-{source.name}", clquant.onnx.calibrate(source, BATCHES).compute()
        )
    np.testing.assert_array_equal(run(tmp_path / "int8-split.onnx"), run(tmp_path / "int8-model.onnx"))


def test_no_earlier_batch_is_kept(inputs):
    seen = []

    class Watcher(clquant.Calibrator):
        def observe(self, name, x):
            assert not any(earlier() is not None for seen_name, earlier in seen if seen_name == name)
            seen.append((name, weakref.ref(x)))

    clquant.onnx.calibrate(inputs / "model.onnx", (batch.copy() for batch in BATCHES), Watcher())
    assert len(seen) == len(BATCHES) * len(dict(seen)) > 20


def test_mistakes_are_refused_and_write_nothing(inputs, tmp_path):
    model = shutil.copy(inputs / "model.onnx", tmp_path)
    with pytest.raises(ValueError, match="no batches"):
        clquant.onnx.calibrate(model, [])
    with pytest.raises(ValueError, match="not one batch"):
        clquant.onnx.calibrate(model, BATCHES[0])
    table = clquant.onnx.calibrate(model, BATCHES, op_types=["Gemm"]).compute()
    assert list(table) == ["features", "logits"]
    with pytest.raises(ValueError, match="no range for 'input'"):
        clquant.onnx.quantize(model, tmp_path / "out.onnx", table)
    with pytest.raises(ValueError, match="is the input"):
        clquant.onnx.quantize(model, model, table, force=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    clquant.onnx.quantize(model, tmp_path / "out.onnx", table, op_types=["Gemm"])
    with pytest.raises(FileExistsError):
        clquant.onnx.quantize(model, tmp_path / "out.onnx", table, op_types=["Gemm"])


def test_one_name_stands_for_a_list_and_a_wrong_one_is_refused(inputs, tmp_path):
    model, output = inputs / "model.onnx", tmp_path / "new/int8.onnx"
    table = clquant.onnx.calibrate(model, BATCHES, op_types="Conv").compute()
    with pytest.raises(clquant.InputError, match="of these types: conv"):
        clquant.onnx.quantize(model, output, table, op_types=["conv"])
    clquant.onnx.quantize(model, output, table, op_types="Conv")
    assert "input_scale" in initializers(output)
