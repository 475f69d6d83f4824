"""The forward passes, against hooks on the same models in plain transformers."""

import gc

import pytest
import tiny_models
import torch
import transformers
from tiny_models import OTHER_TOKENS, TOKENS, calibrate, contents, dequantized, relative_error, seen_by

import clquant
from clquant._forward import calibration, products
from clquant._forward.lazy import Lazy

ATTENTION = ["q_proj k_proj v_proj", "o_proj"]
# The first layer's stages, and those of them that add straight to the residual stream.
STAGES = {
    "llama": ([*ATTENTION, "gate_proj up_proj", "down_proj"], [1, 3]),
    "gemma2": ([*ATTENTION, "gate_proj up_proj", "down_proj"], []),
    "bert": (["query key value", "dense", "dense", "dense"], [1, 3]),
    "mixtral": ([*ATTENTION, *["w1 w3", "w2"] * 3], [1]),
    "qwen2_moe": ([*ATTENTION, *["gate_proj up_proj", "down_proj"] * 5], [1]),
    "llama4": ([*ATTENTION, *["gate_proj up_proj"] * 3, *["down_proj"] * 3, "gate_proj up_proj", "down_proj"], [1]),
}


@pytest.mark.parametrize("architecture", STAGES)
def test_stages_are_found_and_the_result_beats_plain_rounding(architecture, saved, given_to_moments, tmp_path):
    model, folder = saved(architecture)
    report = calibrate(folder, tmp_path / "calibrated")
    expected, residual = STAGES[architecture]
    stages = report.stages[: len(expected)]
    assert [" ".join(name.split(".")[-2] for name in stage.names) for stage in stages] == expected
    with_targets = [index for index, batches in enumerate(given_to_moments.values()) if "targets" in batches[0]]
    assert [index for index in with_targets if index < len(expected)] == residual
    quantized = {tensor.name for tensor in report.tensors if tensor.scheme and "pooler" not in tensor.name}
    assert quantized <= {name for stage in report.stages if stage.tokens for name in stage.names}

    clquant.quantize_checkpoint(folder, tmp_path / "plain", "int4")
    ours, plain = (dequantized(model, tmp_path / name)(OTHER_TOKENS)[0] for name in ("calibrated", "plain"))
    assert relative_error(ours, model(OTHER_TOKENS)[0]) < relative_error(plain, model(OTHER_TOKENS)[0])


@pytest.mark.skipif(transformers.__version__ < "5", reason="transformers 4 saves each of Mixtral's experts apart")
def test_experts_that_are_saved_as_stacks(saved, tmp_path):
    model, folder = saved("mixtral")
    model.save_pretrained(tmp_path / "stacked", save_original_format=False)
    apart, stacked = (calibrate(path, tmp_path / "out", force=True).stages for path in (folder, tmp_path / "stacked"))
    assert [stage.snr_db for stage in stacked] == [stage.snr_db for stage in apart]


@pytest.mark.parametrize("scheme", ["int4", "nvfp4", "mxfp4", "fp8"])
def test_transformers_loads_the_result(scheme, saved, tmp_path):
    model, folder = saved("llama")
    calibrate(folder, tmp_path / "out", scheme, activations="none")
    loaded, info = type(model).from_pretrained(tmp_path / "out", dtype=torch.bfloat16, output_loading_info=True)
    assert not any(info.values()), info
    expected = dequantized(model, tmp_path / "out")(OTHER_TOKENS).logits
    # The loader computes in bf16, which is all that the two may differ by.
    assert relative_error(loaded(OTHER_TOKENS).logits.float(), expected) < 0.02


def test_the_library_gets_the_activations_of_both_models(saved, given_to_moments, tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "HELD_OUT_TOKENS", 0)
    model, folder = saved("bert")
    calibrate(folder, tmp_path / "out")
    up, down = "encoder.layer.1.intermediate.dense", "encoder.layer.1.output.dense"
    original, quantized = (seen_by(one, [up, down]) for one in (model, dequantized(model, tmp_path / "out")))
    joined = [
        {name: torch.cat([batch[name] for batch in given]) for name in given[0]} for given in given_to_moments.values()
    ]

    stream = original[up][0] + original[down][1]
    expected_up = {"inputs": quantized[up][0], "original_inputs": original[up][0]}
    expected_down = {
        "inputs": quantized[down][0],
        "targets": stream - quantized[up][0] - model.get_submodule(down).bias,
        "token_weights": 1 / stream.norm(dim=1),
    }
    torch.testing.assert_close(joined[6:8], [expected_up, expected_down], atol=2e-5, rtol=1e-4)


def test_each_stream_computes_each_product_once(saved, tmp_path, monkeypatch):
    rows, linear = [], products.linear
    monkeypatch.setattr(products, "linear", lambda x, *rest: rows.append(x.shape[:-1].numel()) or linear(x, *rest))
    calibrate(saved("llama")[1], tmp_path / "out")
    # One sample is watched first. The last product of the quantized stream is never needed.
    assert sum(rows) == 14 * TOKENS.shape[1] + (14 + 13) * TOKENS.numel()


def test_the_product_for_avx512(monkeypatch):
    monkeypatch.setattr(products, "_PREFERS_ONEDNN", torch.backends.mkldnn.is_available())
    inputs, matrix, bias = torch.randn(2, 200, 64), torch.randn(64, 48).T, torch.randn(48)
    torch.testing.assert_close(products.linear(inputs, matrix, bias), inputs @ matrix.T + bias, atol=1e-4, rtol=0)


class Stop(Exception):
    pass


@pytest.mark.parametrize(("architecture", "stop_every"), [("llama", 1), ("mixtral", 3)])
def test_a_job_stopped_in_any_stage_resumes_to_the_same_bytes(architecture, stop_every, saved, tmp_path):
    folder = saved(architecture)[1]
    options = {"scheme": "nvfp4", "activations": "static"}
    whole = calibrate(folder, tmp_path / "whole", **options)
    for stage in whole.stages[1::stop_every]:
        worked_on = set()

        def stop(item, _done, _total, stage=stage, worked_on=worked_on):
            if stage.names[0].startswith(item):
                raise Stop
            worked_on.add(item)

        with pytest.raises(Stop):
            calibrate(folder, tmp_path / "resumed", progress=stop, **options)
        assert len([item for item in worked_on if not item.startswith("replaying")]) <= stop_every
    resumed = calibrate(folder, tmp_path / "resumed", **options)
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")
    assert resumed.stages == whole.stages


def test_other_data_does_not_resume_a_job(saved, tmp_path):
    def stop(item, _done, _total):
        if "layers.1" in item:
            raise Stop

    with pytest.raises(Stop):
        calibrate(saved("llama")[1], tmp_path / "out", progress=stop)
    with pytest.raises(clquant.OutputExistsError):
        calibrate(saved("llama")[1], tmp_path / "out", calibration=OTHER_TOKENS)


def test_a_model_in_memory_gives_the_same_weights_and_is_left_alone(saved, tmp_path):
    model, folder = saved("mixtral")
    before = {name: values.clone() for name, values in model.state_dict().items()}
    text = [tiny_models.words(row) for row in TOKENS]
    calibrate(folder, tmp_path / "from-files", calibration=text)
    calibrate(model, tmp_path / "from-memory", calibration=text, tokenizer=tiny_models.tokenizer())
    assert contents(tmp_path / "from-memory") == contents(tmp_path / "from-files")
    torch.testing.assert_close(dict(model.state_dict()), before, atol=0, rtol=0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["from-files", "from-memory"]


def test_sums_made_in_torch_serve_as_well(saved, tmp_path, monkeypatch):
    """This is the path of a machine where torch has a GPU."""
    folder = saved("llama")[1]
    expected = calibrate(folder, tmp_path / "library").stages
    monkeypatch.setattr(
        calibration._Pass, "_summer", lambda self, *sizes: calibration.Summer(self._job.context, *sizes, True)
    )
    for stage, like in zip(calibrate(folder, tmp_path / "torch").stages, expected, strict=True):
        assert stage.snr_db == pytest.approx(like.snr_db, abs=0.3)


def test_a_model_of_images(saved, tmp_path):
    folder = saved("vit")[1]
    images, others = torch.randn(40, 3, 16, 16, generator=torch.Generator().manual_seed(0)).split([32, 8])
    calibrate(folder, tmp_path / "calibrated", calibration={"pixel_values": images}, include="vit")
    clquant.quantize_checkpoint(folder, tmp_path / "plain", "int4", include="vit")
    ours, plain = clquant.evaluate(folder, [tmp_path / "calibrated", tmp_path / "plain"], text=others).quantized
    assert ours.kl_divergence < plain.kl_divergence


def most_bytes_in_tensors(layers, samples, folder):
    """Looks while a late stage is under way."""
    tiny_models.save(tiny_models.make("llama", num_hidden_layers=layers), folder / "model")
    tokens, found = TOKENS[:8].repeat(samples // 8, 1), []

    def count_bytes():
        tensors = [item for item in gc.get_objects() if type(item) in (torch.Tensor, torch.nn.Parameter)]
        storages = {tensor.untyped_storage() for tensor in tensors if not isinstance(tensor, Lazy)}
        return sum(storage.nbytes() for storage in storages)

    def look(item, _done, _total):
        if item.endswith(f"layers.{layers - 1}.mlp.down_proj"):
            found.append(count_bytes())
            raise Stop

    gc.collect()
    before = count_bytes()
    with pytest.raises(Stop):
        calibrate(folder / "model", folder / "out", calibration=tokens, progress=look)
    return found[0] - before - 2 * tokens.nbytes


def test_memory_does_not_grow_with_the_samples_or_the_layers(tmp_path):
    least = most_bytes_in_tensors(1, 16, tmp_path / "least")
    assert most_bytes_in_tensors(10, 16, tmp_path / "layers") < 1.2 * least
    assert most_bytes_in_tensors(1, 160, tmp_path / "samples") < 1.2 * least
