"""Entropy calibration of ResNet-18 as ONNX: clquant.onnx beside ONNX Runtime's own calibrator with 2048 bins.

Each runs in a new process, on the same batches read from disk, and both tables go to the same quantizer.
ONNX Runtime's keeps every activation, so it needs about 12 GB of memory for 256 pictures.
"""

import argparse
import contextlib
import io
import multiprocessing
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.quantization import CalibrationMethod, create_calibrator

import clquant.onnx
from bench.timing import print_table

BATCH = 8


def prepare(folder: Path, count: int, test_count: int) -> None:
    import torch

    from bench import vision

    pictures = vision.crops(count, seed=0).contiguous()
    for index, batch in enumerate(pictures.split(BATCH)):
        np.save(folder / f"batch{index:04}.npy", batch.numpy())
    np.save(folder / "test.npy", vision.crops(test_count, seed=1).contiguous().numpy())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        shape = {"input_names": ["input"], "dynamic_axes": {"input": {0: "batch"}}}
        torch.onnx.export(vision.resnet18(), (pictures[:1],), folder / "model.onnx", dynamo=False, **shape)


def batches(folder: Path) -> Iterator[dict[str, Any]]:
    return ({"input": np.load(path)} for path in sorted(folder.glob("batch*.npy")))


def with_clquant(folder: Path) -> dict[str, clquant.Range]:
    return dict(clquant.onnx.calibrate(folder / "model.onnx", batches(folder)).compute("entropy"))


def with_onnxruntime(folder: Path) -> dict[str, clquant.Range]:
    calibrator = create_calibrator(
        folder / "model.onnx",
        clquant.onnx._quantizable_op_types(),
        str(folder / "augmented.onnx"),
        CalibrationMethod.Entropy,
        extra_options={"num_bins": 2048},
    )
    feeds = batches(folder)
    with contextlib.redirect_stdout(io.StringIO()):
        calibrator.collect_data(SimpleNamespace(get_next=lambda: next(feeds, None)))
        found = calibrator.compute_data()
    ends = {name: (float(found[name].lowest), float(found[name].highest)) for name in found}
    # Of an asymmetric row, the quantizer reads only the ends.
    return {name: clquant.Range("kl", 8, False, 0, 0, *both, *both, 0, 0, None) for name, both in ends.items()}


def measure(calibrate: Callable[[Path], Any], folder: Path) -> tuple[Any, float, float]:
    """The table, the seconds, and the process's peak memory in MiB."""
    start = time.perf_counter()
    table = calibrate(folder)
    seconds = time.perf_counter() - start
    # Not getrusage(), whose peak starts from the parent's.
    return table, seconds, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def logits_of(model: Path, pictures: Any) -> Any:
    options = onnxruntime.SessionOptions()
    # Without it, processors that lack VNNI saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return np.concatenate(
        [session.run(None, {"input": pictures[at : at + 16]})[0] for at in range(0, len(pictures), 16)]
    )


def compare(folder: Path, count: int) -> None:
    from bench.vision import agreement

    # Fills the driver's cache of compiled kernels, as any earlier run would have.
    warm = clquant.Calibrator()
    warm.observe("x", next(batches(folder))["input"])
    warm.compute("entropy")
    contenders = {"clquant.onnx": with_clquant, f"ONNX Runtime {onnxruntime.__version__}": with_onnxruntime}
    results = {name: in_new_process(measure, calibrate, folder) for name, calibrate in contenders.items()}
    pictures = np.load(folder / "test.npy")
    expected = logits_of(folder / "model.onnx", pictures)
    rows = []
    for name, (table, seconds, memory) in results.items():
        clquant.onnx.quantize(folder / "model.onnx", folder / "int8.onnx", table, force=True)
        same, snr = agreement(logits_of(folder / "int8.onnx", pictures), expected)
        rows.append((name, f"{seconds:.1f} s", f"{memory:,.0f} MiB", f"{same:.1f}%", f"{snr:.1f} dB"))
    (_, our_seconds, our_memory), (_, their_seconds, their_memory) = results.values()
    rows.append(("ratio", f"1/{their_seconds / our_seconds:.1f}", f"1/{their_memory / our_memory:.1f}", "", ""))
    title = (
        f"Entropy calibration of ResNet-18 on {count} crops, compared with the float model on {len(pictures)} others"
    )
    print_table(title, ["calibrator", "time", "peak memory", "same top class", "logit SNR"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=256)
    parser.add_argument("--test-pictures", type=int, default=512)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), arguments.pictures, arguments.test_pictures)
        compare(Path(folder), arguments.pictures)


if __name__ == "__main__":
    main()
