"""Calibrated rounding beside its peers: `./dev bench rounding [product] [matrix]`.

The product is set against OpenBLAS (NumPy's) and oneDNN, and one matrix against llm-compressor's GPTQ.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from ctypes import c_char, c_float, c_int64, c_void_p
from functools import partial
from pathlib import Path

import numpy as np

import clquant
from bench import onednn, processes
from bench.timing import print_table

PRODUCTS = ((1024, 1024, 1024), (2048, 2048, 2048), (1536, 576, 1024))
SIZE = 4096
ROUNDS = 2
PEER_PYTHON = Path(os.environ["CLQUANT_CACHE"]) / "compressor/bin/python"


def seconds_of(run: Callable[[], object], rounds: int) -> list[float]:
    """Each contender runs by itself, after a pause, since the peers' threads spin for a while when they finish."""
    time.sleep(0.3)
    seconds = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return seconds[1:]


def multiply_with_onednn(library: onednn.OneDnn, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    rows, depth, columns = map(c_int64, (*a.shape, b.shape[1]))
    left, right, result = (c_void_p(array.ctypes.data) for array in (a, b, c))
    plain, one, zero = c_char(b"N"), c_float(1), c_float(0)
    library.call("sgemm", plain, plain, rows, columns, depth, one, left, depth, right, columns, zero, result, columns)


def our_rate(shape: str) -> float:
    """The rate of the variant that is used by default, with its packing, by the device's clock."""
    command = processes.COMMAND, "bench", "matmul", "--json", "--shape"
    ranked = json.loads(processes.run(*command, "64x64x64", "--seconds", 0.01).output)["cases"][0]["ranked"]
    variant = next(entry["variant"] for entry in ranked if entry["default"])
    report = json.loads(processes.run(*command, shape, "--variant", variant).output)
    return float(report["cases"][0]["ranked"][0]["operations_per_second"])


def compare_products() -> None:
    library = onednn.OneDnn() if onednn.LIBRARY.exists() else None
    table = []
    for rows, columns, depth in PRODUCTS:
        a, b, c = (np.ones(shape, np.float32) for shape in ((rows, depth), (depth, columns), (rows, columns)))
        peers = [partial(np.matmul, a, b, out=c), library and partial(multiply_with_onednn, library, a, b, c)]
        rates = [2 * c.size * depth / float(np.median(seconds_of(run, 9))) if run else 0 for run in peers]
        shape = f"{rows}x{columns}x{depth}"
        ours = our_rate(shape)
        table.append([shape, *(f"{rate / 1e9:.0f}" for rate in (ours, *rates)), f"{ours / max(rates):.2f}"])
    print_table("f32 product, GFLOPS", ["shape", "clquant", "OpenBLAS", "oneDNN", "of the faster"], table)


def round_matrix(hessian: np.ndarray, weights: np.ndarray, scheme: str) -> clquant.Quantized:
    moments = clquant.Moments(SIZE)
    moments.add_sums(hessian, SIZE)
    return clquant.Rounding(moments, scheme=scheme).quantize(weights, scheme)


def compare_matrices() -> None:
    random = np.random.default_rng(0)
    directions = random.standard_normal((256, SIZE), np.float32) * random.lognormal(0, 0.5, SIZE).astype(np.float32)
    hessian = directions.T @ directions
    hessian[np.diag_indices(SIZE)] *= 1.5
    weights = random.standard_normal((SIZE, SIZE), np.float32) / 50

    def loss(rounded: np.ndarray) -> str:
        error = (rounded - weights)[:256]
        return f"{np.sum(error @ hessian * error) / np.sum(weights[:256] @ hessian * weights[:256]):.5f}"

    with tempfile.TemporaryDirectory() as folder:
        problem, output = Path(folder, "problem.npz"), Path(folder, "rounded.npy")
        np.savez(problem, weights=weights, hessian=hessian)
        done = processes.run(PEER_PYTHON, "-m", "bench.llm_compressor_gptq", problem, output, ROUNDS)
        peer = float(done.output.split()[-1])
        table = [["llm-compressor's GPTQ, `int4`", f"{peer:.2f}", "", loss(np.load(output))]]
    for scheme in ("int4", "nvfp4"):
        run = partial(round_matrix, hessian, weights, scheme)
        ours = min(seconds_of(run, ROUNDS))
        table.append([f"clquant, `{scheme}`", f"{ours:.2f}", f"{peer / ours:.1f}x", loss(run().dequantize())])
    print_table(f"From H to codes, {SIZE} x {SIZE}", ["", "seconds", "speed", "relative squared error"], table)


if __name__ == "__main__":
    onednn.restart_with_its_runtime()
    comparisons = {"product": compare_products, "matrix": compare_matrices}
    for name in sys.argv[1:] or comparisons:
        comparisons[name]()
