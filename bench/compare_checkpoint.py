"""Whole checkpoints: time beside a plain copy, peak memory, the time to plan, and the time to stop."""

import argparse
import json
import math
import os
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.processes import COMMAND, MIB, Run, run
from bench.timing import print_table

Shapes = dict[str, tuple[int, ...]]


def llama_shapes(gibibytes: int) -> Shapes:
    """Blocks of 512 MiB."""
    block: Shapes = {f"self_attn.{name}_proj": (4096, 4096) for name in "qkvo"}
    block |= {"mlp.gate_proj": (16384, 4096), "mlp.up_proj": (16384, 4096), "mlp.down_proj": (4096, 16384)}
    return {f"model.layers.{i}.{name}.weight": shape for i in range(2 * gibibytes) for name, shape in block.items()}


def expert_shapes(count: int) -> Shapes:
    parts = ("gate", "up", "down")
    return {
        f"model.layers.{i // 768}.mlp.experts.{i // 3 % 256}.{parts[i % 3]}_proj.weight": (8, 32) for i in range(count)
    }


def write_shard(path: Path, shapes: Shapes, is_sparse: bool) -> None:
    header, end = {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [end, end + 2 * math.prod(shape)]}
        end += 2 * math.prod(shape)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        if not is_sparse:
            gaussian = np.random.default_rng(0).standard_normal(8 * MIB, np.float32) * np.float32(0.02)
            piece = (gaussian.view(np.uint32) >> 16).astype(np.uint16).tobytes()
            for _ in range(0, end, len(piece)):
                file.write(piece)
        file.truncate(8 + len(text) + end)


def write_model(folder: Path, shapes: Shapes, shard_count: int, is_sparse: bool) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    names = list(shapes)
    weight_map: dict[str, str] = {}
    for index in range(shard_count):
        shard = f"model-{index + 1:05}-of-{shard_count:05}.safetensors"
        own = names[len(names) * index // shard_count : len(names) * (index + 1) // shard_count]
        write_shard(folder / shard, {name: shapes[name] for name in own}, is_sparse)
        weight_map |= dict.fromkeys(own, shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "config.json").write_text('{"model_type": "llama", "torch_dtype": "bfloat16"}')
    return folder


def fresh_run(output: Path, *arguments: object) -> Run:
    """Removing the last output, and the writing that others left to do, are not timed."""
    shutil.rmtree(output, ignore_errors=True)
    os.sync()
    return run(*arguments)


def quantize(model: Path, scheme: str, *options: str) -> Run:
    output = model.with_name("output")
    return fresh_run(output, COMMAND, "quantize", model, "-o", output, "--scheme", scheme, *options)


def copy(model: Path) -> Run:
    output = model.with_name("output")
    return fresh_run(output, "sh", "-c", 'cp -r --reflink=never "$0" "$1" && sync "$1"/* "$1"', model, output)


def compare_speed(scratch: Path, schemes: list[str], rounds: int) -> None:
    model = write_model(scratch / "model", llama_shapes(2), 2, is_sparse=False)
    runs = [[copy(model), *(quantize(model, scheme) for scheme in schemes)] for _ in range(rounds + 1)][1:]
    seconds = [statistics.median(each.seconds for each in column) for column in zip(*runs, strict=True)]
    names = ["`cp --reflink=never` and `sync`", *(f"`--scheme {scheme}`" for scheme in schemes)]
    rows = [
        [name, f"{own:.2f}", f"{2 / own:.2f}", f"{own / seconds[0]:.2f}", f"{last.peak_mib:.0f}"]
        for name, own, last in zip(names, seconds, runs[-1], strict=True)
    ]
    print_table("A 2 GiB bf16 checkpoint, warm", ["job", "seconds", "GiB/s", "time, of the copy's", "peak MiB"], rows)


def memory_rows(scratch: Path) -> Iterator[list[object]]:
    models: dict[str, tuple[Shapes, int]] = {
        "2 GiB": (llama_shapes(2), 2),
        "20 GiB": (llama_shapes(20), 10),
        "one tensor of 5 GiB": ({"model.layers.0.mlp.up_proj.weight": (163840, 16384)}, 1),
    }
    for name, (shapes, shard_count) in models.items():
        model = write_model(scratch / "model", shapes, shard_count, is_sparse=True)
        yield [name, f"{quantize(model, 'mxfp4').peak_mib:.0f}"]


def planning_rows(scratch: Path) -> Iterator[list[object]]:
    for count in (10_000, 30_000, 100_000):
        model = write_model(scratch / "model", expert_shapes(count), count // 1000, is_sparse=True)
        arguments = (COMMAND, "quantize", model, "--scheme", "nvfp4", "--dry-run")
        runs = [run(*arguments) for _ in range(3)]
        seconds = statistics.median(each.seconds for each in runs)
        yield [f"{count:,}", f"{seconds:.2f}", f"{seconds / count * 1e6:.1f}", f"{runs[-1].peak_mib:.0f}"]


def stopping_rows(scratch: Path) -> Iterator[list[object]]:
    model = write_model(scratch / "model", llama_shapes(20), 10, is_sparse=True)
    for index, options in enumerate(("--scheme mxfp8", "--scheme nvfp4 --verify all")):
        arguments = [str(COMMAND), "quantize", str(model), "-o", str(scratch / f"stopped-{index}"), *options.split()]
        with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as job:
            while job.poll() is None and not (scratch / f".stopped-{index}.partial/journal-0").exists():
                time.sleep(0.01)
            time.sleep(0.5)
            start = time.perf_counter()
            job.send_signal(signal.SIGINT)
            if job.wait() == 0:
                raise RuntimeError("the job ended before it could be stopped")
            yield [f"`{options}`", f"{time.perf_counter() - start:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench checkpoint", description=__doc__)
    parser.add_argument("--only", choices=["speed", "memory", "planning", "stopping"])
    parser.add_argument("--scheme", action="append", help="for the speed table")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", default=COMMAND.parent, help="on the disk to measure; it needs 6 GiB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        scratch = Path(folder)
        if arguments.only in (None, "speed"):
            compare_speed(scratch, arguments.scheme or ["mxfp4", "mxfp8", "nvfp4", "fp8", "int4"], arguments.rounds)
        if arguments.only in (None, "memory"):
            print_table("Peak memory for mxfp4, from sparse files", ["checkpoint", "peak MiB"], memory_rows(scratch))
        if arguments.only in (None, "planning"):
            header = ["tensors", "seconds", "µs a tensor", "peak MiB"]
            print_table("Planning, as in a dry run", header, planning_rows(scratch))
        if arguments.only in (None, "stopping"):
            print_table("From Ctrl-C to the end of the process", ["job", "seconds"], stopping_rows(scratch))


if __name__ == "__main__":
    main()
