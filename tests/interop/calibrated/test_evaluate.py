"""clquant.evaluate, against the same measures taken of plain transformers models."""

from xml.etree import ElementTree

import pytest
import tiny_models
import torch
from safetensors.torch import load_file
from tiny_models import TOKENS, dequantized

import clquant


def evaluate(saved, architecture, tmp_path, name="int4"):
    model, folder = saved(architecture)
    clquant.quantize_checkpoint(folder, tmp_path / name, "int4")
    return clquant.evaluate(folder, tmp_path / name, text=TOKENS), model, dequantized(model, tmp_path / name)


def divergences(expected, actual):
    return torch.distributions.kl_divergence(
        *(torch.distributions.Categorical(logits=one) for one in (expected, actual))
    )


@pytest.mark.parametrize("architecture", ["llama", "llama4"])
def test_a_language_model(architecture, saved, tmp_path):
    result, model, quantized = evaluate(saved, architecture, tmp_path)
    expected, actual = model(TOKENS, labels=TOKENS), quantized(TOKENS, labels=TOKENS)
    each, (score,) = divergences(expected.logits, actual.logits), result.quantized
    assert (result.kind, result.samples, result.tokens) == ("language model", 20, 640)
    assert score.kl_divergence == pytest.approx(float(each.mean()), rel=1e-3)
    assert score.kl_error == pytest.approx(float(each.mean(1).std() / 20**0.5), rel=1e-3)
    assert score.kl_99 == pytest.approx(float(each.quantile(0.99)), rel=1e-3)
    assert score.agreement == pytest.approx(
        float((expected.logits.argmax(2) == actual.logits.argmax(2)).float().mean())
    )
    assert score.perplexity == pytest.approx(float(actual.loss.exp()), rel=1e-4)
    assert result.original.perplexity == pytest.approx(float(expected.loss.exp()), rel=1e-4)
    assert (result.original.bits_per_weight, result.original.bytes) == (32, 4 * model.num_parameters())
    stored = load_file(tmp_path / "int4/model.safetensors")
    assert score.bytes == sum(values.nbytes for name, values in stored.items() if not name.endswith("_shape"))


def test_an_encoder(saved, tmp_path):
    result, *models = evaluate(saved, "bert", tmp_path)
    cosines = torch.cosine_similarity(*(model(TOKENS).last_hidden_state.mean(1) for model in models))
    assert (result.kind, result.quantized[0].kl_divergence) == ("encoder", None)
    assert 1 - result.quantized[0].cosine == pytest.approx(1 - float(cosines.mean()), rel=1e-3)
    assert result.quantized[0].least_cosine == pytest.approx(float(cosines.min()))


def test_a_classifier(saved, tmp_path):
    result, *models = evaluate(saved, "classifier", tmp_path)
    expected, actual = (model(TOKENS).logits for model in models)
    assert (result.kind, result.quantized[0].perplexity) == ("classifier", None)
    assert result.quantized[0].agreement == pytest.approx(
        float((expected.argmax(1) == actual.argmax(1)).float().mean())
    )
    assert result.quantized[0].kl_divergence == pytest.approx(float(divergences(expected, actual).mean()), rel=1e-2)


def test_another_model_is_refused(saved, tmp_path):
    tiny_models.save(tiny_models.make("llama", num_hidden_layers=1), tmp_path / "other")
    with pytest.raises(clquant.InputError, match=r"other: it lacks 'model\.layers\.1\."):
        clquant.evaluate(saved("llama")[1], tmp_path / "other", text=TOKENS)


def test_names_stay_text_in_the_plot(saved, tmp_path):
    result = evaluate(saved, "llama", tmp_path, "<b>&'x")[0]
    result.plot(tmp_path / "loss.svg")
    assert f"1. {tmp_path}/<b>&'x" in ElementTree.parse(tmp_path / "loss.svg").getroot().itertext()
    with pytest.raises(clquant.OutputExistsError):
        result.plot(tmp_path / "loss.svg")
