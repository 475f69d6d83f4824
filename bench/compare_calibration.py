"""Calibration beside torch.histc and ONNX Runtime's entropy search."""

import contextlib
import io
import time
from collections.abc import Callable
from typing import Any

import torch
from onnxruntime.quantization.calibrate import HistogramCollector

from bench.timing import THREADS, median_seconds, print_table
from clquant import _native
from clquant._native import call, ffi, lib

COUNT = 64 << 20
BINS = 2048
MODEL_TENSORS = 100
DTYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}


def observed(context: Any, tensors: dict[str, torch.Tensor], bins: int | None = None) -> Any:
    created = ffi.new("clq_calibrator **")
    call(lib.clq_calibrator_create, context, _native.options("clq_calibrator_options", bins=bins), created)
    calibrator = ffi.gc(created[0], lib.clq_calibrator_destroy)
    for name, values in tensors.items():
        view = _native.tensor(values.data_ptr(), DTYPES[values.dtype], tuple(values.shape))
        call(lib.clq_calibrator_observe, calibrator, name.encode(), view)
    return calibrator


def threshold(calibrator: Any, **fields: Any) -> float:
    table = ffi.new("clq_calibration **")
    call(lib.clq_calibrator_compute, calibrator, _native.options("clq_calibrate_options", **fields), table)
    high = float(lib.clq_calibration_at(table[0], 0).high)
    lib.clq_calibration_destroy(table[0])
    return high


def histogram_row(context: Any, name: str, values: torch.Tensor) -> list[str]:
    """clquant starts from nothing, so it finds the range too. torch is given the range."""
    limit = float(values.abs().max())
    seconds = median_seconds(
        {
            "clquant": lambda: observed(context, {"x": values}),
            "torch": lambda: torch.histc(values, BINS, -limit, limit),
            "read": values.max,
            "pause": lambda: time.sleep(0.03),  # torch's threads spin for a while after their work
        },
        rounds=5,
    )
    rates = [f"{values.nbytes / seconds[contender] / 1e9:.1f}" for contender in ("clquant", "torch", "read")]
    return [name, f"{seconds['clquant'] * 1e3:.1f}", *rates, f"{seconds['torch'] / seconds['clquant']:.1f}x"]


def compare_histograms(context: Any, gaussian: torch.Tensor) -> None:
    inputs: dict[str, Callable[[], torch.Tensor]] = {
        "Gaussian f32": lambda: gaussian,
        "ReLU f32": gaussian.relu,
        "94% in one bin, f32": lambda: torch.where(gaussian.abs() < 1.88, -0.17, gaussian),
        "Gaussian bf16": gaussian.bfloat16,
        "ReLU bf16": lambda: gaussian.bfloat16().relu(),
        "Gaussian f16": gaussian.half,
    }
    print_table(
        "Observing 2^26 values",
        ["values", "clquant ms", "clquant GB/s", "torch.histc GB/s", "torch.max GB/s", "against histc"],
        [histogram_row(context, name, make()) for name, make in inputs.items()],
    )


def quietly(run: Callable[[], object]) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        run()


def compare_searches(context: Any, gaussian: torch.Tensor) -> None:
    collector = HistogramCollector("entropy", True, BINS, 128, 99.999, "same")
    quietly(lambda: collector.collect({"x": [gaussian.numpy()]}))
    one = observed(context, {"x": gaussian}, BINS)
    many = observed(context, {str(i): part for i, part in enumerate(gaussian.chunk(MODEL_TENSORS))}, BINS)
    searches: dict[str, dict[str, Any]] = {
        "kl": {"method": lib.CLQ_METHOD_KL},
        "kl, classic": {"method": lib.CLQ_METHOD_KL, "classic": True},
        "mse": {"method": lib.CLQ_METHOD_MSE},
        "mse, asymmetric": {"method": lib.CLQ_METHOD_MSE, "asymmetric": True},
    }

    def search_row(name: str, fields: dict[str, Any]) -> list[str]:
        contenders: dict[str, Callable[[], object]] = {
            "one": lambda: threshold(one, **fields),
            "many": lambda: threshold(many, **fields),
        }
        if name.startswith("kl"):
            contenders["peer"] = lambda: quietly(collector.compute_collection_result)
        seconds = median_seconds(contenders, rounds=5)
        peer = seconds.get("peer")
        return [
            name,
            f"{seconds['one'] * 1e3:.2f}",
            f"{seconds['many'] / MODEL_TENSORS * 1e3:.2f}",
            *([f"{peer * 1e3:.0f}", f"{peer / seconds['one']:.0f}x"] if peer else ["", ""]),
        ]

    print_table(
        f"Searching that Gaussian's histogram, {BINS} bins",
        ["method", "clquant ms", f"ms each of {MODEL_TENSORS} tensors", "ONNX Runtime ms", "against it"],
        [search_row(name, fields) for name, fields in searches.items()],
    )


def main() -> None:
    torch.set_num_threads(THREADS)
    gaussian = torch.randn(COUNT, generator=torch.Generator().manual_seed(0))
    context = _native.context(device="cpu")
    compare_histograms(context, gaussian)
    compare_searches(context, gaussian)


if __name__ == "__main__":
    main()
