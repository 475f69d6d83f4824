"""int8 GEMM and convolution beside oneDNN and ONNX Runtime.

Everyone has packed weights, the same layout of data and all the cores. Inputs are full-range u8 with a zero point of 0,
and weights are full-range i8, which is the peers' fastest case. Each result is checked against sums made in float64.
"""

import argparse
import os
import re
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

from bench import layers, onednn
from bench.timing import THREADS, print_table
from clquant import _native

GEMMS = [(1024, 1024, 1024), (1, 4096, 4096), (64, 4096, 4096)]
# Side, inputs, outputs, kernel, stride, groups.
CONVOLUTIONS = {
    "3x3 64 at 56": (56, 64, 64, 3, 1, 1),
    "3x3 256 at 14": (14, 256, 256, 3, 1, 1),
    "stem": (224, 3, 64, 7, 2, 1),
    "pointwise": (28, 512, 128, 1, 1, 1),
    "pointwise at 7": (7, 512, 2048, 1, 1, 1),
    "pointwise at 13": (13, 384, 96, 1, 1, 1),
    "depthwise": (14, 576, 576, 3, 1, 576),
}
SHORTEST_SCORED = 200e-6
CORES = sorted(os.sched_getaffinity(0))
RANDOM = np.random.default_rng(0)


@dataclass
class Contender:
    name: str
    run: Callable[[], object]
    result: np.ndarray
    expected: np.ndarray | None  # None: float, which is not checked here
    is_peer: bool = False
    slack: int = 0

    def is_exact(self) -> bool:
        self.run()
        return self.expected is None or bool(np.abs(self.result - self.expected).max() <= self.slack)


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def random_bytes(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    array = aligned(shape, dtype)
    array.view(np.uint8)[...] = RANDOM.integers(0, 256, shape, np.uint8)
    return array


def onnx_runner(op: str, x: np.ndarray, constants: list[Any], y: np.ndarray, **attributes: Any) -> Callable[[], None]:
    names = [f"constant{index}" for index in range(len(constants))]
    ends = [
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)]
        for name, array in (("x", x), ("y", y))
    ]
    initializers = [numpy_helper.from_array(np.asarray(c), name) for c, name in zip(constants, names, strict=True)]
    graph = helper.make_graph([helper.make_node(op, ["x", *names], ["y"], **attributes)], op, *ends, initializers)
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    if THREADS > 1:
        options.add_session_config_entry("session.intra_op_thread_affinities", ";".join(str(c + 1) for c in CORES[1:]))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, x.dtype, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)

    def run(held: object = (x, y)) -> None:
        session.run_with_iobinding(binding)

    return run


def both_signs(weights: np.ndarray) -> Iterator[tuple[str, np.ndarray, Any]]:
    """ONNX Runtime's u8 x u8 is exact on processors where its u8 x i8 saturates."""
    yield "u8 x i8", weights, np.int8(0)
    yield "u8 x u8", weights.view(np.uint8) ^ np.uint8(128), np.uint8(128)


def gemm_contenders(
    context: Any, dnnl: onednn.OneDnn | None, is_brief: bool, m: int, n: int, k: int
) -> Iterator[Contender]:
    x, weights, y = random_bytes((m, k), np.uint8), random_bytes((n, k), np.int8), aligned((m, n), np.int32)
    expected = x.astype(np.float64) @ weights.T.astype(np.float64)
    yield Contender("clquant", layers.bind(context, x, weights, y, None), y, expected)
    if dnnl:
        yield Contender("oneDNN", dnnl.matmul(x, weights.T, y), y, expected, True)
    for signs, stored, zero_point in both_signs(weights):
        run = onnx_runner("MatMulInteger", x, [stored.T, np.uint8(0), zero_point], y)
        yield Contender(f"MatMulInteger {signs}", run, y, expected, True)
    if not is_brief:
        floats = aligned(y.shape, np.float32)
        run = layers.bind(context, x.astype(np.float32), weights.astype(np.float32), floats, None)
        yield Contender("CLBlast f32", run, floats, None)


def exact_sums(x: np.ndarray, weights: np.ndarray, stride: int) -> np.ndarray:
    kernel, groups = weights.shape[-1], x.shape[-1] // weights.shape[1]
    padded = np.pad(x, [(0, 0), *[(kernel // 2, kernel // 2)] * 2, (0, 0)])
    windows = sliding_window_view(padded, (kernel, kernel), axis=(1, 2))[:, ::stride, ::stride]
    columns = weights.reshape(groups, -1, weights[0].size).transpose(0, 2, 1).astype(np.float64)
    images = [image.reshape(-1, groups, weights[0].size).transpose(1, 0, 2) @ columns for image in windows]
    return np.stack(images).transpose(0, 2, 1, 3).reshape(*windows.shape[:3], -1)


def in_turn(*steps: Callable[[], None]) -> Callable[[], None]:
    def run() -> None:
        for step in steps:
            step()

    return run


def conv_contenders(
    context: Any, dnnl: onednn.OneDnn | None, is_brief: bool, is_planar: bool, batch: int, shape: tuple[int, ...]
) -> Iterator[Contender]:
    side, inputs, outputs, kernel, stride, groups = shape
    x_last = random_bytes((batch, side, side, inputs), np.uint8)
    weights = random_bytes((outputs, inputs // groups, kernel, kernel), np.int8)
    bias = RANDOM.integers(-9999, 9999, outputs, np.int32)
    scales = (RANDOM.uniform(0.005, 0.01, outputs) / weights[0].size ** 0.5).astype(np.float32)
    sums = exact_sums(x_last, weights, stride)
    y_last = aligned(sums.shape, np.uint8)
    x, y = x_last, y_last
    if is_planar:
        sums = sums.transpose(0, 3, 1, 2)
        x, y = aligned((batch, inputs, side, side), np.uint8), aligned(sums.shape, np.uint8)
        x[...] = x_last.transpose(0, 3, 1, 2)
    per_channel = (-1, 1, 1) if is_planar else (-1,)
    values = (sums + bias.reshape(per_channel)).astype(np.float32) * scales.reshape(per_channel)
    expected = np.clip(np.rint(values), 0, 255)
    window = {"strides": [stride] * 2, "pads": [kernel // 2] * 4}
    geometry = {**window, "groups": [groups], "channels_last": not is_planar}
    last_step: dict[str, Any] = {"bias": bias, "weight_scales": scales, "input_scale": 1.0, "output_scale": 1.0}
    yield Contender("clquant", layers.bind(context, x, weights, y, geometry, **last_step), y, expected)
    if dnnl:
        run = dnnl.convolution(x_last, weights, bias, scales, stride, y_last)
        # Its fast int8 kernels take only channels-last data, so it reorders before and after, as its manual advises.
        if is_planar:
            run = in_turn(dnnl.copy(x, x_last.transpose(0, 3, 1, 2)), run, dnnl.copy(y_last.transpose(0, 3, 1, 2), y))
        # It adds the bias after scaling, so exact sums may still round the other way.
        yield Contender("oneDNN", run, y, expected, True, slack=1)
    one, zero = np.float32(1), np.uint8(0)
    layout = {} if is_planar else {"domain": "com.microsoft", "channels_last": 1}
    for signs, stored, zero_point in both_signs(weights):
        constants = [one, zero, stored, scales, zero_point, one, zero, bias]
        run = onnx_runner("QLinearConv", x, constants, y, group=groups, **layout, **window)
        yield Contender(f"QLinearConv {signs}", run, y, expected, True)
    if not is_brief and not is_planar:
        floats = aligned(sums.shape, np.float32)
        run = layers.bind(context, x.astype(np.float32), weights.astype(np.float32), floats, geometry)
        yield Contender("CLBlast f32", run, floats, None)


def wait_for_quiet() -> None:
    """A peer's threads spin for a while after its last call, on the cores that the next contender needs."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.012)
        if time.process_time() - before < 0.001:
            return


def burst(run: Callable[[], object]) -> float:
    """The median of calls made back to back, once the last contender's threads have stopped spinning."""
    # The peers' workers are bound to the other cores, and one that shared this thread's would be ten times slower.
    os.sched_setaffinity(0, CORES[:1])
    wait_for_quiet()
    times: list[float] = []
    while sum(times) < 0.025:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    os.sched_setaffinity(0, CORES)
    return statistics.median(times)


def race(contenders: list[Contender], rounds: int) -> tuple[dict[str, str], float, float]:
    """The cells of a row, clquant's time and the best exact peer's."""
    exact = {}
    for contender in contenders:
        contender.result[...] = 0
        exact[contender.name] = contender.is_exact()
        if contender.name.startswith("clquant") and not exact[contender.name]:
            raise SystemExit(f"{contender.name} gave a wrong result")
    bursts = [{contender.name: burst(contender.run) for contender in contenders} for _ in range(rounds)]
    seconds = {name: min(turn[name] for turn in bursts) for name in exact}
    cells = {name: f"{seconds[name] * 1e6:,.0f}" + ("" if exact[name] else " (inexact)") for name in exact}
    return cells, seconds["clquant"], min(seconds[c.name] for c in contenders if c.is_peer and exact[c.name])


def report(title: str, cases: dict[str, Iterator[Contender]], shortest: float, arguments: argparse.Namespace) -> None:
    rows, ratios = [], []
    cells: dict[str, str] = {}
    for name, made in cases.items():
        if not re.search(arguments.only, f"{title} {name}"):
            continue
        cells, ours, peer = race(list(made), arguments.rounds)
        if peer >= shortest:
            ratios.append(peer / ours)
        rows.append([name, f"{peer / ours:.2f}x" + ("" if peer >= shortest else " (not scored)"), *cells.values()])
    if rows:
        print_table(f"{title}, microseconds", ["shape", "speed against the best exact peer", *cells], rows)
    if ratios:
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose table or name matches this expression")
    parser.add_argument("--shape", action="append", help="your own: SIDExINPUTSxOUTPUTSxKERNEL[xSTRIDE[xGROUPS]]")
    parser.add_argument("--variant", help="force clquant's variants, such as gemm.avx2")
    parser.add_argument("--brief", action="store_true", help="leave out the float layers")
    parser.add_argument("--rounds", type=int, default=5, help="bursts for each contender; the best one counts")
    arguments = parser.parse_args()
    onednn.restart_with_its_runtime()
    context = _native.context(device="cpu", variant=arguments.variant, verify=_native.lib.CLQ_VERIFY_OFF)
    dnnl = onednn.OneDnn() if onednn.LIBRARY.exists() else None
    if not dnnl:
        print("oneDNN is not installed, so the only peer is ONNX Runtime")
    sides = (context, dnnl, arguments.brief)
    if not arguments.shape:
        report("GEMM to i32", {f"{m} x {n} x {k}": gemm_contenders(*sides, m, n, k) for m, n, k in GEMMS}, 0, arguments)
    shapes = {text: (*map(int, text.split("x")), 1, 1)[:6] for text in arguments.shape or ()} or CONVOLUTIONS
    for layout in ("NHWC", "NCHW"):
        convolutions = {
            f"{name}, batch {batch}": conv_contenders(*sides, layout == "NCHW", batch, shape)
            for name, shape in shapes.items()
            for batch in (1, 16)
        }
        report(f"Convolution to u8 in {layout}", convolutions, SHORTEST_SCORED, arguments)


if __name__ == "__main__":
    main()
