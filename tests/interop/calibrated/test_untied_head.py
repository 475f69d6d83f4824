"""Quantized embeddings give a tied head a tensor of its own, which calibration and evaluation must follow."""

import pytest
import torch
from safetensors.torch import load_file
from tiny_models import TOKENS

import clquant


def test_the_head_is_calibrated_and_evaluated_apart(saved, tmp_path):
    model, folder = saved("llama")
    report = clquant.quantize_checkpoint(
        folder, tmp_path / "out", "int8", embeddings="int4", dtype="f16", calibration=TOKENS
    )
    assert report.stages[-1].names == ("lm_head.weight",)
    assert report.stages[-1].snr_db > report.stages[-1].plain_snr_db
    assert load_file(tmp_path / "out/model.safetensors")["model.norm.weight"].dtype == torch.float16

    clquant.dequantize_checkpoint(tmp_path / "out", tmp_path / "plain", dtype="f32")
    plain = type(model).from_pretrained(tmp_path / "plain").requires_grad_(False)
    assert not torch.equal(plain.lm_head.weight, plain.model.embed_tokens.weight)
    result = clquant.evaluate(folder, tmp_path / "out", text=TOKENS)
    for score, one in ((result.original, model), (result.quantized[0], plain)):
        assert score.perplexity == pytest.approx(float(one(TOKENS, labels=TOKENS).loss.exp()), rel=1e-4)
    assert result.original.bits_per_weight == 32
