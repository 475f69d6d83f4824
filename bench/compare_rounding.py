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
from typing import Any

import numpy as np

import clquant
from bench import onednn, processes
from bench.timing import print_table

PRODUCTS = ((1024, 1024, 1024), (2048, 2048, 2048), (1536, 576, 1024))
SIZE = 4096
ROUNDS = 3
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


def bench_matmul(shape: str, *options: object) -> Any:
    done = processes.run(processes.COMMAND, "bench", "matmul", "--json", "--shape", shape, *options)
    return json.loads(done.output)["cases"][0]["ranked"]


def compare_products() -> None:
    """Takes each contender's best time over several turns, since a busy moment can halve any one."""
    variant = next(entry["variant"] for entry in bench_matmul("64x64x64", "--seconds", 0.01) if entry["default"])
    library = onednn.OneDnn() if onednn.LIBRARY.exists() else None
    table = []
    for rows, columns, depth in PRODUCTS:
        a, b, c = (np.ones(shape, np.float32) for shape in ((rows, depth), (depth, columns), (rows, columns)))
        peers = [partial(np.matmul, a, b, out=c), library and partial(multiply_with_onednn, library, a, b, c)]
        shape = f"{rows}x{columns}x{depth}"
        turns = [
            [bench_matmul(shape, "--variant", variant)[0]["least_seconds"]]
            + [min(seconds_of(run, 5)) if run else np.inf for run in peers]
            for _ in range(ROUNDS)
        ]
        ours, *rates = 2 * c.size * depth / np.min(turns, axis=0)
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
