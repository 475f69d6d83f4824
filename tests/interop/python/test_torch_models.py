import copy
import io

import pytest
import torch
from torch import nn

import clquant
from bench import vision


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def calibrated(model, x, *more, **options):
    with clquant.torch.calibrate(model) as calibrator:
        model(x, *more)
    return calibrator.compute(**options)


def relative_error(y, expected):
    assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
    return ((y - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Linear(40, 24), (3, 5, 40)),
        (lambda: nn.Linear(40, 24, bias=False), (40,)),
        (lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), groups=2), (2, 4, 9, 11)),
        (lambda: nn.Conv2d(4, 6, (4, 3), padding="same"), (4, 9, 11)),
        (lambda: nn.Conv2d(4, 6, 3, padding=(1, 2), padding_mode="reflect"), (2, 4, 9, 11)),
        (lambda: nn.Conv1d(4, 6, 5, 2, 2), (2, 4, 30)),
    ],
)
def test_a_layer_equals_torch_on_the_same_rounded_numbers(make, shape, asymmetric):
    layer, x = make(), torch.randn(shape) + 0.5
    table = calibrated(layer, x, asymmetric=asymmetric)
    y = clquant.torch.convert(layer, table, device="reference")(x)
    row, scales = table["input"], layer.weight.detach().flatten(1).abs().amax(1) / 127
    rounded = torch.fake_quantize_per_tensor_affine(x, row.scale, row.zero_point if asymmetric else 128, 0, 255)
    layer.weight.data = torch.fake_quantize_per_channel_affine(layer.weight, scales, (0 * scales).int(), 0, -127, 127)
    assert relative_error(y, layer(rounded)) < 2e-4


def test_hooks_and_modes_are_undone_also_after_an_error():
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 4), nn.Dropout().eval())
    with pytest.raises(RuntimeError, match="running_mean"), clquant.torch.calibrate(model) as calibrator:
        model(torch.randn(8, 4) + 9)
        model(torch.randn(8, 5))
    assert model[0].running_mean.abs().max() == 0
    assert [part.training for part in model] == [True, True, False]
    assert model(torch.randn(8, 4)).requires_grad
    assert calibrator.histogram("1").count == 32


def test_an_input_that_is_never_negative_uses_all_256_codes():
    layer, x = nn.Linear(1, 1, bias=False), torch.arange(256.0)[:, None]
    nn.init.constant_(layer.weight, 127)
    assert torch.equal(clquant.torch.convert(layer, calibrated(layer, x))(x), 127 * x)


def test_dead_channels_keep_their_bias():
    layer, x = nn.Linear(8, 3), torch.randn(50, 8)
    layer.weight.data *= torch.tensor([[0], [1e-12], [0]])
    layer.bias.data = torch.tensor([0.003, -40, 0])
    torch.testing.assert_close(clquant.torch.convert(layer, calibrated(layer, x))(x), layer(x))


def test_a_converted_model_keeps_dtype_and_memory_format_and_can_be_saved():
    model, x = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 4, 1)), torch.randn(2, 3, 12, 12)
    other = copy.deepcopy(model)
    y = clquant.torch.convert(model, calibrated(model, x))(x)
    assert y.is_contiguous()
    assert 0 < relative_error(y, other(x)) < 0.02
    last = model(x.contiguous(memory_format=torch.channels_last))
    assert last.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(last, y)
    assert relative_error(copy.deepcopy(model).bfloat16()(x.bfloat16()), y.bfloat16()) < 0.02

    assert not torch.equal(clquant.torch.convert(other, calibrated(other, 3 * x))(x), y)
    torch.save(model.state_dict(), file := io.BytesIO())
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert torch.equal(other(x), y)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_what_cannot_be_swapped_is_named():
    shared = nn.Linear(4, 4)
    model = nn.Sequential(shared, Doubled(4, 4), shared, nn.Linear(4, 4), nn.Linear(4, 4))
    table = {name: row for name, row in calibrated(model, torch.randn(9, 4)).items() if name != "3"}
    with pytest.warns(clquant.QuantizationWarning, match=r"float: 1 \(its own forward.*, 3 \(not in the table\)$"):
        clquant.torch.convert(model, table, ignore="4")
    assert [type(part).__name__ for part in model] == ["Int8Linear", "Doubled", "Int8Linear", "Linear", "Linear"]


def test_an_error_names_the_layer_and_changes_nothing():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    table = calibrated(model, torch.randn(9, 4))
    model[1].weight.data[0, 0] = torch.nan
    with pytest.raises(ValueError, match=r"layer '1'.*NaN"):
        clquant.torch.convert(model, table)
    assert type(model[0]) is nn.Linear


@torch.no_grad()
@pytest.mark.filterwarnings("ignore:.*nested")
def test_a_transformer_encoder_does_not_bypass_the_layers(monkeypatch):
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 1).eval()
    x, padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [3]])
    expected, table = model(x, None, padding), calibrated(model, x, None, padding)
    with pytest.warns(clquant.QuantizationWarning, match="out_proj"):
        clquant.torch.convert(model, table)
    calls, run = [], clquant.Layer.__call__
    monkeypatch.setattr(clquant.Layer, "__call__", lambda *arguments: calls.append(1) or run(*arguments))
    assert relative_error(model(x, None, padding)[~padding], expected[~padding]) < 0.02
    assert len(calls) == 2


def test_fashion_mnist_loses_under_half_a_point_with_every_method():
    training, labels = vision.fashion_mnist("train")
    pictures, expected = vision.fashion_mnist("t10k")

    def accuracy(model):
        return 100 * (vision.logits_of(model, pictures, 500).argmax(1) == expected).double().mean()

    model = vision.train_small_cnn(training, labels)
    with clquant.torch.calibrate(model) as calibrator:
        model(training[:1024])
    baseline = accuracy(model)
    assert baseline > 85
    for method in vision.METHODS:
        assert accuracy(clquant.torch.convert(copy.deepcopy(model), calibrator.compute(method))) > baseline - 0.5


def test_tracing_is_refused():
    model, x = nn.Sequential(nn.Linear(8, 4)), torch.randn(200, 8)
    clquant.torch.convert(model, calibrated(model, x))
    with pytest.raises(clquant.InputError, match="a trace"):
        torch.jit.trace(model, x)
