"""This build beside an earlier one: the same bytes, and the time and memory of whole jobs."""

import argparse
import filecmp
import statistics
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

from bench.compare_checkpoint import fresh_run, llama_shapes, write_model
from bench.processes import COMMAND, Run
from bench.timing import print_table

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMES = ["mxfp4", "mxfp8", "nvfp4", "fp8", "int8", "int4"]
# The blocks of fp8-block do not divide the real model's matrices.
LARGE_SCHEMES = ["mxfp4", "fp8-block"]


def compare(earlier: Path, model: Path, scheme: str, scratch: Path, rounds: int) -> list[object]:
    """The two commands take turns at going first, after one round that warms the caches."""
    sides = [(earlier, scratch / "earlier"), (COMMAND, scratch / "own")]

    def one_round(order: int) -> list[Run]:
        options = ("--scheme", scheme)
        return [fresh_run(out, command, "quantize", model, "-o", out, *options) for command, out in sides[::order]]

    orders = [-1 if index % 2 else 1 for index in range(rounds + 1)]
    runs = [one_round(order)[::order] for order in orders][1:]
    comparison = filecmp.dircmp(scratch / "earlier", scratch / "own")
    _, differing, unreadable = filecmp.cmpfiles(comparison.left, comparison.right, comparison.common, shallow=False)
    is_same = not (differing or unreadable or comparison.left_only or comparison.right_only)
    seconds = [statistics.median(each.seconds for each in side) for side in zip(*runs, strict=True)]
    peaks = [statistics.median(each.peak_mib for each in side) for side in zip(*runs, strict=True)]
    ratios = [f"{seconds[1]:.2f}", f"{seconds[1] / seconds[0]:.2f}", f"{peaks[1]:.0f}", f"{peaks[1] / peaks[0]:.2f}"]
    return [f"`{scheme}`", "yes" if is_same else "NO", *ratios]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench release", description=__doc__)
    parser.add_argument("earlier", type=Path, nargs="?", help="the earlier build's clquant command")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.earlier is None:
        print("release: name an earlier build's clquant command to compare with")
        return
    header = ["scheme", "same bytes", "seconds", "of the earlier's", "peak MiB", "of the earlier's"]
    with tempfile.TemporaryDirectory(dir=COMMAND.parent) as folder:
        scratch = Path(folder)
        small = Path(snapshot_download(MODEL, ignore_patterns=["onnx/*", "runs/*"]))
        print_table(
            MODEL, header, [compare(arguments.earlier, small, each, scratch, arguments.rounds) for each in SCHEMES]
        )
        large = write_model(scratch / "model", llama_shapes(2), 2, is_sparse=False)
        rows = [compare(arguments.earlier, large, each, scratch, arguments.rounds) for each in LARGE_SCHEMES]
        print_table("2 GiB of bf16", header, rows)


if __name__ == "__main__":
    main()
