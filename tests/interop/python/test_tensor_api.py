"""clquant.quantize and the layers, on NumPy arrays and torch tensors."""

import dataclasses
import pickle
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from onnx import helper
from onnx.reference import ReferenceEvaluator

import clquant

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((6, 64)).astype(np.float32)


def test_mxfp4_rounds_ties_to_even():
    x = np.zeros(32, np.float32)
    x[:9] = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6, -0.25]
    q = clquant.quantize(x, "mxfp4")
    assert q.scales.ravel().tolist() == [127]
    assert q.codes.ravel()[:5].tolist() == [0x20, 0x42, 0x64, 0x76, 0x08]
    assert q.dequantize()[:9].tolist() == [0, 1, 1, 2, 2, 4, 4, 6, 0]
    assert (q.zero_points, q.global_scale, q.nbytes) == (None, None, 17)


@pytest.mark.parametrize("scheme", clquant.schemes())
def test_every_scheme_gives_numpy_and_torch_the_same(scheme):
    from_numpy = clquant.quantize(X.astype(ml_dtypes.bfloat16), scheme, device="reference")
    from_torch = clquant.quantize(torch.tensor(X, requires_grad=True).bfloat16(), scheme, device="reference")
    np.testing.assert_array_equal(from_torch.codes.numpy(), from_numpy.codes)
    assert from_numpy.dequantize().dtype == ml_dtypes.bfloat16
    assert from_torch.dequantize().dtype == torch.bfloat16
    restored = pickle.loads(pickle.dumps(from_torch)).dequantize(torch.float32).numpy()
    np.testing.assert_array_equal(restored, from_numpy.dequantize("f32"))
    # The best four levels for a Gaussian leave 0.34 of it, and the best eight 0.19.
    assert np.linalg.norm(restored - X) < {"int2": 0.45, "int3": 0.25}.get(scheme, 0.2) * np.linalg.norm(X)


@pytest.mark.parametrize(
    ("options", "axes"), [({}, 1), ({"per_tensor": True}, None), ({"axis": 1}, 0), ({"axis": -2}, 1)]
)
def test_int8_groupings(options, axes):
    scales = np.abs(X).max(axes, keepdims=True) / np.float32(127)
    q = clquant.quantize(X, "int8", device="reference", **options)
    np.testing.assert_array_equal(q.scales.ravel(), scales.ravel())
    np.testing.assert_array_equal(q.codes, np.rint(X / scales))


def test_given_scales():
    q = clquant.quantize(X, "uint8", per_tensor=True, scales=0.01, zero_points=np.int32(100))
    np.testing.assert_array_equal(q.codes, np.clip(np.rint(X / np.float32(0.01)) + 100, 0, 255))


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "x",
    [
        X[::-1],
        X[:, ::2],
        np.asfortranarray(X),
        X.astype(">f4"),
        X.astype(np.float64),
        X.tolist(),
        unaligned(X),
        np.broadcast_to(X[0, 0], X.shape),
        np.broadcast_to(X[0], X.shape),
        torch.tensor(X).T,
        torch.tensor(X)[2:, 32:],
        X[:0],
    ],
)
def test_any_memory_layout(x):
    plain = np.array(np.asarray(x), np.float32, order="C")
    expected = clquant.quantize(plain, "int8", device="reference").codes
    np.testing.assert_array_equal(clquant.quantize(x, "int8", device="reference").codes, expected)


def test_numpy_input_is_not_copied():
    x, calibrator = np.ones((8, 64, 64, 64), ml_dtypes.bfloat16), clquant.Calibrator()
    tracemalloc.start()
    clquant.quantize(x, "mxfp4")
    calibrator.observe("x", x.transpose(0, 3, 1, 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes / 4 < peak < x.nbytes / 2


def test_torch_input_is_not_copied():
    x, calibrator = torch.ones(8, 64, 64, 64, dtype=torch.bfloat16), clquant.Calibrator()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        clquant.quantize(x, "mxfp4")
        calibrator.observe("x", x.permute(0, 3, 1, 2))
    assert x.nbytes / 4 < sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) < x.nbytes / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: clquant.quantize(X, "mxfp5"), "mxfp4"),
        (lambda: clquant.quantize(X, "mxfp4\0"), "NUL"),
        (lambda: clquant.quantize(X, "mxfp4", scale_rule="best"), "rceil"),
        (lambda: clquant.quantize(X, "int4", group_size=-1), "group_size cannot be -1"),
        (lambda: clquant.quantize(X.astype(np.int64), "int8"), "int64"),
        (lambda: clquant.quantize(X * np.nan, "int8", device="reference"), "NaN"),
        (lambda: clquant.quantize(np.ones([1] * 9), "int8"), "9 axes"),
        (lambda: clquant.quantize(X, "int8", scales=np.ones(5)), r"scales must be float32 of shape \(6, 1\)"),
        (lambda: clquant.quantize(X, "uint8", scales=np.ones(6)), "zero_points must be int32"),
        (lambda: dataclasses.replace(clquant.quantize(X, "int8"), codes=np.int8([1])).dequantize(), "codes must be"),
        (lambda: clquant.Calibrator().compute(bits=0), "bits cannot be 0"),
        (lambda: clquant.Context(verify="some"), "off, sample, all"),
        (lambda: clquant.conv_integer(X, X), "uint8 or int8"),
        (lambda: clquant.conv(np.ones((1, 1, 4)), np.ones((1, 1, 3)), kernel_shape=[2]), "kernel_shape"),
        (lambda: clquant.conv(np.ones((1, 1, 4)), np.ones((1, 1, 3)), strides=[0]), "stride"),
        (lambda: clquant.conv(np.ones((1, 1, 4)), np.ones((1, 1, 3)), pads=1), "pads must be a short list"),
        (lambda: clquant.matmul_integer(np.uint8([[1]]), np.int8([[1]]), 2**32), "32 bits"),
    ],
)
def test_wrong_input_is_a_value_error_that_says_why(call, message):
    with pytest.raises(ValueError, match=message) as caught:
        call()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.status) == (clquant.InputError, str(caught.value), caught.value.status)


def by_onnx(operator, *inputs, **attributes):
    feed = {f"input{index}": value for index, value in enumerate(inputs)}
    return ReferenceEvaluator(helper.make_node(operator, list(feed), ["y"], **attributes)).run(None, feed)[0]


def codes(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"pads": [0, 1, 2, 3], "strides": [2, 1], "kernel_shape": [3, 2]},
        {"dilations": [2, 1], "group": 2},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
    ],
)
def test_conv_integer_and_conv_agree_with_onnx(attributes):
    x, w = codes(np.uint8, 2, 4, 7, 9), codes(np.int8, 6, 4 // attributes.get("group", 1), 3, 2)
    expected = by_onnx("ConvInteger", x, w, np.uint8(9), np.int8(-3), **attributes)
    np.testing.assert_array_equal(clquant.conv_integer(x, w, 9, -3, **attributes), expected)
    floats = np.float32(x) - 9, np.float32(w) + 3, np.ones(6, np.float32)
    np.testing.assert_array_equal(clquant.conv(*floats, device="reference", **attributes), expected + 1)


def test_convolution_keeps_channels_last():
    x, w = torch.tensor(codes(np.uint8, 2, 7, 9, 4)).permute(0, 3, 1, 2), torch.tensor(codes(np.int8, 6, 4, 3, 2))
    y = clquant.conv_integer(x, w)
    assert y.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(y, torch.conv2d(x.int(), w.int()))


def test_layer_requantizes_as_qlinearconv():
    x, w, bias = codes(np.uint8, 1, 3, 8, 8), codes(np.int8, 4, 3, 3, 3), np.int32([-900, 0, 5, 7000])
    layer = clquant.Layer(
        w, bias=bias, x_scale=0.5, x_zero_point=128, w_scale=0.25, y_scale=64, y_zero_point=100, device="reference"
    )
    sums = by_onnx("ConvInteger", x, w, np.uint8(128)) + bias[:, None, None]
    np.testing.assert_array_equal(layer(x), np.uint8(np.clip(np.rint(sums / 512) + 100, 0, 255)), strict=True)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((3, 5), (5, 4)),
        ((2, 3, 5), (5, 4)),
        ((5,), (5, 4)),
        ((3, 5), (5,)),
        ((2, 1, 3, 5), (3, 5, 4)),
        ((5,), (2, 5, 4)),
    ],
)
@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
def test_matmul_integer_has_numpys_shapes(a_shape, b_shape, kind):
    a, b = codes(np.int8, *a_shape), codes(np.uint8, *b_shape)
    zero_points = codes(np.uint8, b_shape[-1] if len(b_shape) > 1 else 1)
    product = clquant.matmul_integer(kind(a), kind(b), -7, kind(zero_points), device="reference")
    assert type(product) is type(kind(a))
    np.testing.assert_array_equal(np.asarray(product), (np.int32(a) + 7) @ (np.int32(b) - zero_points), strict=True)


@pytest.mark.parametrize("zero_point", [128, np.uint8(128), torch.tensor(128)])
def test_plain_numbers_and_integers_of_any_width_work(zero_point):
    q = clquant.quantize([-4, 0, 6], "uint8", per_tensor=True, scales=2, zero_points=zero_point)
    assert q.codes.tolist() == [126, 128, 131]


@pytest.mark.parametrize("zero_point", [1.5, 2**32 + 1])
def test_a_zero_point_is_never_rounded_or_wrapped(zero_point):
    with pytest.raises(clquant.InputError, match="zero_points must be integers"):
        clquant.quantize([1.0], "uint8", per_tensor=True, scales=2, zero_points=zero_point)


def test_one_tensors_global_scale_serves_another():
    first = clquant.quantize([4.0] * 16, "nvfp4")
    assert clquant.quantize([1.0] * 16, "nvfp4", global_scale=first.global_scale).global_scale == 672
