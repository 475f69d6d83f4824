"""The speed and the error of GGUF's types, beside ggml's on the same cores."""

import argparse
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import clquant
from bench.ggml import TYPES, Ggml
from bench.timing import THREADS, median_seconds, print_table

COLUMNS = 4096
ROWS = 1024 * THREADS
SAMPLE_ROWS = 64
# ggml's speeds span two orders of magnitude, so it gets as many of the rows as it does in about this time.
PEER_SECONDS = 0.05


def compare(ggml: Ggml, scheme: str, values: np.ndarray, importances: np.ndarray | None) -> list[str]:
    def ours() -> clquant.Quantized:
        return clquant.quantize(values, scheme, importances=importances, device="cpu")

    sample = values[:SAMPLE_ROWS]
    start = time.perf_counter()
    peer_blocks = ggml.quantize(sample, scheme, importances)
    rows_a_core = min(math.ceil(SAMPLE_ROWS * PEER_SECONDS / (time.perf_counter() - start)), ROWS // THREADS)
    misses = [ggml.dequantize(blocks, scheme) - sample for blocks in (ours().codes[:SAMPLE_ROWS], peer_blocks)]
    errors = [np.average(np.square(miss).mean(0), weights=importances) for miss in misses]

    def on_core(core: int, part: np.ndarray) -> None:
        os.sched_setaffinity(0, {core})  # or two short jobs may share one
        ggml.quantize(part, scheme, importances)

    cores, parts = os.sched_getaffinity(0), np.split(values[: rows_a_core * THREADS], THREADS)
    with ThreadPoolExecutor(THREADS) as pool:
        seconds = median_seconds({"ours": ours, "ggml": lambda: list(pool.map(on_core, cores, parts))}, rounds=5)
    speeds = (ROWS * COLUMNS / seconds["ours"], rows_a_core * THREADS * COLUMNS / seconds["ggml"])
    ratios = [f"{speeds[0] / speeds[1]:.1f}×", f"{errors[0] / errors[1]:.2f}"]
    return [*(f"{speed / 1e6:.0f}" for speed in speeds), *ratios]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench gguf_types", description=__doc__)
    packaged = Path(os.environ["CLQUANT_CACHE"]) / "ggml/lib/libggml-base.so"
    parser.add_argument("--ggml", type=Path, default=packaged, help="a libggml-base.so; conda-forge's has no AVX")
    parser.add_argument("schemes", nargs="*", metavar="TYPE", help=f"some of {', '.join(TYPES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.schemes) - set(TYPES):
        parser.error(f"unknown type {min(unknown)}; choose from {', '.join(TYPES)}")
    ggml = Ggml(arguments.ggml)
    # Trained weights have heavier tails than a Gaussian, and importances spread over orders of magnitude.
    random = np.random.default_rng(0)
    values = (0.03 * random.standard_t(8, (ROWS, COLUMNS))).astype(np.float32)
    importances = random.lognormal(size=COLUMNS).astype(np.float32)
    rows = (
        [f"`{scheme}`", *compare(ggml, scheme, values, None), *compare(ggml, scheme, values, importances)]
        for scheme in arguments.schemes or TYPES
    )
    columns = ["ggml", "speed", "error"]
    header = ["type", "without importances", *columns, "with importances", *columns]
    print_table("Millions of values a second, and clquant's speed and squared error over ggml's", header, rows)


if __name__ == "__main__":
    main()
