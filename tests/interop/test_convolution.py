"""Layers against ONNX: its own test cases, and ONNX Runtime on seeded geometries."""

import importlib

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as onnx_cases

from bench import layers
from clquant import _native

OPERATORS = ("Conv", "ConvInteger", "MatMulInteger", "QLinearConv")
PADDINGS = {"NOTSET": 0, "VALID": 0, "SAME_UPPER": 1, "SAME_LOWER": 2}

# Importing a module makes its cases. collect_testcases() would import every operator's.
for operator in OPERATORS:
    importlib.import_module(f"{onnx_cases.__name__}.{operator.lower()}")
CASES = [case for case in onnx_cases._NodeTestCases if case.model.graph.node[0].op_type in OPERATORS]


@pytest.fixture(scope="module", params=["reference", "cpu"])
def context(request):
    return _native.context(device=request.param)


def check(context, node, inputs, expected):
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    geometry = {name: attributes[name] for name in ("strides", "dilations", "pads") if name in attributes}
    geometry["groups"] = [attributes.get("group", 1)]
    geometry["padding"] = PADDINGS[attributes.get("auto_pad", b"NOTSET").decode()]
    names = {
        "Conv": "x w bias",
        "QLinearConv": "x input_scale input_zero_point w weight_scales weight_zero_points "
        "output_scale output_zero_point bias",
    }.get(node.op_type, "x w input_zero_point weight_zero_points")
    options = dict(zip(names.split(), map(np.asarray, inputs), strict=False))
    for name in options.keys() & {"input_scale", "output_scale", "output_zero_point"}:
        options[name] = options[name].item()
    x, w, y = options.pop("x"), options.pop("w"), np.zeros(expected.shape, expected.dtype)
    if node.op_type == "MatMulInteger":
        w, geometry = w.T, None
    layers.bind(context, x, w, y, geometry, **options)()
    if node.op_type == "Conv":
        np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1e-4)
    else:
        np.testing.assert_array_equal(y, expected)


def test_onnx_has_cases_for_every_operator():
    assert {case.model.graph.node[0].op_type for case in CASES} == set(OPERATORS)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_onnx_case(context, case):
    for inputs, outputs in case.data_sets:
        check(context, case.model.graph.node[0], inputs, outputs[0])


def run_in_onnxruntime(node, inputs):
    constants = [numpy_helper.from_array(np.asarray(x), name) for name, x in zip(node.input, inputs, strict=True)]
    graph = helper.make_graph([node], "layer", [], [helper.make_empty_tensor_value_info("y")], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {})[0]


def random_layer(random, operator, axes):
    """Integers are u8 x u8, the one pair that ONNX Runtime computes exactly on every processor."""
    groups, inputs, outputs = (int(size) for size in random.integers(1, 5, 3))
    attributes = {"group": groups, "strides": random.integers(1, 3, axes).tolist()}
    if random.random() < 0.3:
        attributes["auto_pad"] = str(random.choice(["SAME_UPPER", "SAME_LOWER"]))
    else:
        attributes["pads"] = random.integers(0, 3, 2 * axes).tolist()
        attributes["dilations"] = random.integers(1, 3, axes).tolist()
    x = random.integers(0, 256, (2, groups * inputs, *random.integers(7, 20, axes)), np.uint8)
    w = random.integers(0, 256, (groups * outputs, inputs, *random.integers(2, 5, axes)), np.uint8)
    bias = random.integers(-9999, 9999, len(w), np.int32)
    x_zero, w_zero, y_zero = random.integers(64, 192, 3, np.uint8)
    scales = random.uniform(0.001, 0.004, len(w)).astype(np.float32)
    return attributes, {
        "Conv": [x / np.float32(128) - 1, w / np.float32(128) - 1, bias.astype(np.float32) / 9999],
        "ConvInteger": [x, w, x_zero, w_zero],
        "QLinearConv": [x, np.float32(0.37), x_zero, w, scales, w_zero, np.float32(0.71), y_zero, bias],
    }[operator]


@pytest.mark.parametrize("axes", [1, 2])
@pytest.mark.parametrize("operator", ["Conv", "ConvInteger", "QLinearConv"])
def test_onnxruntime_agrees(context, operator, axes):
    random = np.random.default_rng(axes)
    for _ in range(25):
        attributes, inputs = random_layer(random, operator, axes)
        node = helper.make_node(operator, [f"input{index}" for index in range(len(inputs))], ["y"], **attributes)
        check(context, node, inputs, run_in_onnxruntime(node, inputs))
