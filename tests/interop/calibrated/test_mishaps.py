"""What goes wrong in calibration, and what must come of it."""

import pytest
import tiny_models
import torch
from safetensors.torch import load_file
from tiny_models import OTHER_TOKENS, TOKENS, calibrate, dequantized, relative_error, seen_by

import clquant
from clquant import QuantizationWarning
from clquant._forward import calibration
from clquant._rounding import Moments

DOWN = "model.layers.0.mlp.down_proj"


def test_a_hessian_that_is_not_positive_definite_gets_more_damping(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "rounding_options", lambda *_: {"damping": 1e-9})
    with pytest.warns(QuantizationWarning) as caught:
        report = calibrate(saved("llama")[1], tmp_path / "out", calibration=TOKENS[:1])
    assert any("the damping was raised" in str(warning.message) for warning in caught)
    assert report.stages[0].raised_damping > 1e-9


def test_the_weights_of_a_dead_channel_are_rounded_to_nearest(tmp_path):
    model = tiny_models.make("llama")
    model.model.layers[0].mlp.up_proj.weight[5] = 0
    calibrate(model, tmp_path / "out", "int8", activations="none")
    original, written = (one.get_submodule(DOWN).weight for one in (model, dequantized(model, tmp_path / "out")))
    scales = load_file(tmp_path / "out/model.safetensors")[f"{DOWN}.weight_scale"][:, 0].float()
    torch.testing.assert_close(written[:, 5], (original[:, 5] / scales).round().clamp(-128, 127) * scales)


def test_experts_with_few_tokens_or_none(tmp_path, monkeypatch):
    model = tiny_models.make("mixtral", num_local_experts=8, num_experts_per_tok=1)
    weights = dict(model.named_parameters())
    # Every token is positive in one channel, which keeps it from the last expert.
    weights["model.embed_tokens.weight"][:, 0] = 1
    router = next(values for name, values in weights.items() if name.endswith(".gate.weight"))
    router[:, 0] = torch.tensor([0] * 7 + [-100])
    blends, blend = [], Moments.blend
    monkeypatch.setattr(
        Moments, "blend", lambda *given: blends.append((given[0].tokens, given[1].tokens, given[2])) or blend(*given)
    )
    with pytest.warns(QuantizationWarning, match=r"rounded without data: .*experts\.\d\.w1"):
        report = calibrate(model, tmp_path / "out", "nvfp4", activations="static")

    starved = [stage.tokens for stage in report.stages if ".w1." in stage.names[0] and 0 < stage.tokens < 128]
    assert starved and blends == [(tokens, 640, (128 - tokens) / 640) for tokens in starved]
    clquant.quantize_checkpoint(model, tmp_path / "plain", "nvfp4")
    written, plain = (load_file(tmp_path / name / "model.safetensors") for name in ("out", "plain"))
    unseen = "model.layers.0.block_sparse_moe.experts.7.w2"
    assert torch.equal(written[f"{unseen}.weight_packed"], plain[f"{unseen}.weight_packed"])
    assert written[f"{unseen}.input_global_scale"] == written[f"{unseen.replace('.7.', '.0.')}.input_global_scale"] > 0


def test_activations_beyond_f16_do_no_harm(tmp_path):
    model = tiny_models.make("llama")
    for matrix in (model.model.layers[0].mlp.gate_proj, model.model.layers[0].mlp.up_proj):
        matrix.weight *= 1000
    assert not model.half()(TOKENS).logits.isfinite().all()
    calibrate(model, tmp_path / "out", "int8", activations="none")
    expected = model.float()(OTHER_TOKENS).logits
    assert relative_error(dequantized(model, tmp_path / "out")(OTHER_TOKENS).logits, expected) < 0.05


def test_a_value_that_is_not_finite_stops_the_job_and_names_the_layer(tmp_path):
    model = tiny_models.make("llama")
    model.model.layers[1].post_attention_layernorm.weight[3] = float("inf")
    with pytest.raises(clquant.InputError, match=r"model\.layers\.1\.mlp\.gate_proj: .* NaN or an infinity"):
        calibrate(model, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_too_little_data_for_a_wide_layer_gets_a_warning(saved, tmp_path, recwarn):
    calibrate(saved("llama")[1], tmp_path / "enough", calibration=TOKENS[:9])
    assert not [warning for warning in recwarn if "too little" in str(warning.message)]
    with pytest.warns(QuantizationWarning, match="down_proj has 128 inputs and saw 240 tokens"):
        calibrate(saved("llama")[1], tmp_path / "little", calibration=TOKENS[:8])


def test_each_stage_is_judged_on_tokens_kept_out(saved, given_to_moments, tmp_path):
    model, folder = saved("llama")
    report = calibrate(folder, tmp_path / "out")
    clquant.quantize_checkpoint(folder, tmp_path / "plain", "int4")
    names = [f"model.layers.0.self_attn.{kind}_proj" for kind in "qkv"]
    # A sixteenth of the 640 tokens, from the end of the first batch of 256.
    inputs = seen_by(model, names)[names[0]][0]
    assert torch.equal(
        torch.cat([batch["inputs"] for batch in next(iter(given_to_moments.values()))])[216:], inputs[256:]
    )

    def outputs(one):
        return torch.cat([one.get_submodule(name)(inputs[216:256]) for name in names])

    errors = [relative_error(outputs(dequantized(model, tmp_path / name)), outputs(model)) for name in ("out", "plain")]
    expected = (-20 * torch.tensor(errors).log10()).tolist()
    assert [report.stages[0].snr_db, report.stages[0].plain_snr_db] == pytest.approx(expected, abs=0.01)


def test_a_stage_that_is_worse_than_plain_rounding_gets_a_warning(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "rounding_options", lambda *_: {"damping": 1e-4, "correction": 1.0})
    with pytest.warns(QuantizationWarning) as caught:
        calibrate(saved("llama")[1], tmp_path / "out", calibration=TOKENS[:4])
    assert any("worse than with plain rounding: model.layers." in str(warning.message) for warning in caught)


def test_force_spares_calibration_data_inside_the_output(saved, tmp_path):
    clquant.quantize_checkpoint(saved("llama")[1], tmp_path / "out", "int8", device="reference")
    (tmp_path / "out/data.txt").write_text("mine")
    with pytest.raises(clquant.Error, match="would replace the calibration data"):
        calibrate(saved("llama")[1], tmp_path / "out", calibration=tmp_path / "out/data.txt", force=True)
    assert (tmp_path / "out/data.txt").read_text() == "mine"
