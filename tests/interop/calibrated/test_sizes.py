"""A size budget with calibration: the sensitivity pass against plain autograd, and the models that come of it."""

import gc
import json
import re

import pytest
import tiny_models
import torch
from test_command import run
from tiny_models import OTHER_TOKENS, TOKENS, calibrate, contents, dequantized, relative_error

import clquant
from clquant._context import context_for
from clquant._forward import sensitivity, shelf
from clquant._forward.lazy import Lazy
from clquant._forward.network import Network
from clquant._forward.samples import Samples
from clquant._job import open_source

pytestmark = pytest.mark.filterwarnings("ignore::clquant.QuantizationWarning")


@pytest.fixture(autouse=True)
def with_every_activation_on_disk(monkeypatch):
    monkeypatch.setattr(shelf, "_SMALLEST_SAVED_BYTES", 1)


def measure(folder, tokens=TOKENS):
    with open_source(context_for("auto"), folder) as source, torch.no_grad():
        shapes = {name: tensor.shape for name, tensor in source.tensors.items() if len(tensor.shape) == 2}
        return sensitivity.measure(Network(source), Samples.of_tokens(tokens), shapes, folder.parent, lambda *_: None)


def test_the_sums_are_those_of_plain_autograd(saved, monkeypatch):
    """With one column in a block nothing is predicted, and what is left is the spec's formula."""
    _, folder = saved("llama")
    monkeypatch.setattr(sensitivity, "_BLOCK_COLUMNS", 1)
    drawn, draw = [], sensitivity._draw_gradients
    monkeypatch.setattr(sensitivity, "_draw_gradients", lambda *given: drawn.append(draw(*given)) or drawn[-1])
    found = measure(folder)

    model, seen = tiny_models.make("llama").requires_grad_(True), {}
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear | torch.nn.Embedding):
            module.register_forward_hook(lambda _, x, y, name=name: seen.update({name: (x[0], y)}) or y.retain_grad())
    logits, labels = model(TOKENS).logits, drawn[0].argmin(-1)
    torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum").backward()
    assert len(found) == len(seen) == 16
    for (name, (inputs, outputs)), own in zip(reversed(seen.items()), found, strict=True):
        assert own.name == name.replace("lm_head", "model.embed_tokens") + ".weight"
        x, g = inputs.detach().flatten(0, 1), outputs.grad.flatten(0, 1)
        if name.endswith("embed_tokens"):
            x, g = g, torch.nn.functional.one_hot(x, tiny_models.VOCABULARY).float()
        a, b = g.square().sum(1) @ x.square(), x.square().sum(1) @ g.square()
        assert relative_error(torch.outer(own.rows, own.columns), torch.outer(b, a) / a.sum() / 2 / len(x)) < 1e-3


def test_a_column_that_others_predict_counts_for_little():
    """Feedback cancels the error of whichever of two equal columns is rounded first."""
    inputs = torch.randn(4096, 3, generator=torch.Generator().manual_seed(0))
    inputs[:, 2] = 1.01 * inputs[:, 0]
    squares = sensitivity._innovation_squares(inputs, torch.ones(len(inputs))).mean(0)
    assert squares[:2].tolist() == pytest.approx([1, 1], abs=0.06)
    assert squares[2] < 0.01


def test_memory_does_not_grow_with_the_layers(tmp_path, monkeypatch):
    """Looks when the backward pass starts, which is when autograd has saved the most."""
    found, draw = [], sensitivity._draw_gradients

    def count_bytes():
        tensors = [item for item in gc.get_objects() if type(item) is torch.Tensor and not isinstance(item, Lazy)]
        return sum(storage.nbytes() for storage in {tensor.untyped_storage() for tensor in tensors})

    monkeypatch.setattr(sensitivity, "_draw_gradients", lambda *given: found.append(count_bytes()) or draw(*given))
    for layers in (1, 10):
        folder = tiny_models.save(tiny_models.make("llama", num_hidden_layers=layers), tmp_path / str(layers))
        gc.collect()
        before = count_bytes()
        measure(folder)
        found[-1] -= before
    assert found[1] < 1.2 * found[0]


def test_the_bits_go_where_they_matter(tmp_path):
    """The second layer adds almost nothing to the stream, which no weight error could show."""
    model = tiny_models.make("llama")
    for norm in (model.model.layers[1].input_layernorm, model.model.layers[1].post_attention_layernorm):
        norm.weight *= 0.01
    folder = tiny_models.save(model, tmp_path / "model")
    plain = calibrate(folder, tmp_path / "int4", "int4", group_size=64)
    sized = calibrate(folder, tmp_path / "sized", ["int2", "int4", "int8"], size=plain.total_bytes, group_size=64)
    assert sized.total_bytes == sum(map(len, contents(sized.path).values())) <= plain.total_bytes
    assert {tensor.scheme for tensor in sized.tensors if ".layers.1." in tensor.name} == {"int2", None}
    plain_score, sized_score = clquant.evaluate(folder, [plain.path, sized.path], text=OTHER_TOKENS).quantized
    assert sized_score.kl_divergence < 0.7 * plain_score.kl_divergence
    assert 0.4 < sized.expected_damage / sized_score.kl_divergence < 2.5


@pytest.mark.parametrize("architecture", ["llama", "bert", "classifier", "mixtral"])
def test_several_sizes_load_and_their_recipes_repeat_them(architecture, saved, tmp_path):
    model, folder = saved(architecture)
    options = {"size": ["9bpw", "11bpw"], "save_recipe": tmp_path / "recipe.json", "plot": tmp_path / "plot.svg"}
    reports = calibrate(folder, tmp_path / "out", ["int4", "int8"], **options)
    assert [report.size for report in reports] == ["9bpw", "11bpw"]
    assert reports[0].expected_damage > reports[1].expected_damage > 0
    expected = dequantized(model, reports[0].path)(OTHER_TOKENS)[0]
    assert relative_error(tiny_models.load(model, reports[0].path)(OTHER_TOKENS)[0], expected) < 1e-4
    again = calibrate(folder, tmp_path / "again", None, recipe=tmp_path / "recipe-9bpw.json")
    assert contents(again.path) == contents(reports[0].path)


def test_the_command_shows_a_choice_and_makes_it(saved, tmp_path):
    _, folder = saved("llama")
    options = [folder, "-o", tmp_path / "out", "--size", "9bpw,10bpw", "--scheme", "int4,int8", "--json"]
    options += ["--calibration", "self", "--samples", "8", "--sample-length", "32"]
    planned = json.loads(run("quantize", *options, "--dry-run").stdout)["outputs"]
    assert not (tmp_path / "out").exists()
    made = json.loads(run("quantize", *options).stdout)["outputs"]
    for plan, output in zip(planned, made, strict=True):
        assert plan["expected_damage"] == output["expected_damage"]
        assert plan["total_bytes"] == sum(map(len, contents(tmp_path / "out" / output["size"]).values()))


def test_the_least_size_that_is_named_can_be_had(saved, tmp_path):
    _, folder = saved("llama")
    with pytest.raises(clquant.Error, match="cannot be reached") as refusal:
        calibrate(folder, tmp_path / "out", ["int4", "int8"], size="1KB")
    least = int(re.search(r"\((\d+) bytes", str(refusal.value))[1])
    report = calibrate(folder, tmp_path / "out", ["int4", "int8"], size=least)
    assert sum(map(len, contents(report.path).values())) <= least


@pytest.mark.parametrize(
    ("option", "name", "text"), [("plot", "a.svg", "<svg"), ("save_recipe", "a.json", "clquant-recipe")]
)
def test_an_earlier_file_is_refused_before_the_measurement(option, name, text, saved, tmp_path, monkeypatch):
    (tmp_path / name).write_text(text)
    monkeypatch.setattr(sensitivity, "measure", lambda *_: pytest.fail("it measured"))
    with pytest.raises(clquant.Error, match="already exists"):
        calibrate(saved("llama")[1], tmp_path / "out", None, size="9bpw", **{option: tmp_path / name})
