"""The speed and the error of GGUF's types, beside ggml's on the same cores."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import clquant
from bench.ggml import TYPES, Ggml
from bench.timing import THREADS, median_seconds, print_table

COLUMNS = 4096
ROWS = 1024 * THREADS
# ggml is slow, so it is timed on a part of the rows. The errors are compared on that part.
PEER_ROWS = 64 * THREADS


def compare(ggml: Ggml, scheme: str, values: np.ndarray, importances: np.ndarray | None) -> list[str]:
    parts = np.split(values[:PEER_ROWS], THREADS)
    with ThreadPoolExecutor(THREADS) as pool:

        def ours() -> clquant.Quantized:
            return clquant.quantize(values, scheme, importances=importances, device="cpu")

        def theirs() -> list[np.ndarray]:
            return list(pool.map(lambda part: ggml.quantize(part, scheme, importances), parts))

        seconds = median_seconds({"ours": ours, "ggml": theirs}, rounds=5)
        results = (ours().codes[:PEER_ROWS], np.concatenate(theirs()))
    misses = [ggml.dequantize(blocks, scheme) - values[:PEER_ROWS] for blocks in results]
    errors = [np.average(np.square(miss).mean(0), weights=importances) for miss in misses]
    speeds = (ROWS * COLUMNS / seconds["ours"], PEER_ROWS * COLUMNS / seconds["ggml"])
    return [*(f"{speed / 1e6:.0f}" for speed in speeds), f"{speeds[0] / speeds[1]:.1f}×", f"{errors[0] / errors[1]:.2f}"]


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
