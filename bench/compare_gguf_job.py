"""A 2 GiB folder to a GGUF file, beside llama.cpp's converter followed by llama-quantize."""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

from bench.compare_checkpoint import write_shard
from bench.compare_gguf_quality import MODELS
from bench.llama_cpp import CONVERTER, PROGRAMS
from bench.processes import COMMAND, MIB, Run, run
from bench.timing import THREADS, print_table

WIDTH, FEED_FORWARD, LAYERS, TOKENS = 2048, 8192, 16, 49152


def write_folder(folder: Path) -> Path:
    """Llama 3.2 1B's layers, with Gaussian weights and SmolLM2's tokenizer."""
    layer: dict[str, tuple[int, ...]] = {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
    layer |= {f"self_attn.{name}_proj": (WIDTH if name in "qo" else WIDTH // 4, WIDTH) for name in "qkvo"}
    layer |= {f"mlp.{name}_proj": (FEED_FORWARD, WIDTH) for name in ("gate", "up")}
    layer |= {"mlp.down_proj": (WIDTH, FEED_FORWARD)}
    shapes = {f"model.layers.{i}.{name}.weight": shape for i in range(LAYERS) for name, shape in layer.items()}
    shapes |= {"model.embed_tokens.weight": (TOKENS, WIDTH), "model.norm.weight": (WIDTH,)}
    original = Path(snapshot_download(MODELS["SmolLM2"], allow_patterns=["*.json"]))
    folder.mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(original / name, folder)
    config = json.loads((original / "config.json").read_text())
    config |= {"hidden_size": WIDTH, "intermediate_size": FEED_FORWARD, "num_hidden_layers": LAYERS}
    (folder / "config.json").write_text(json.dumps(config | {"num_attention_heads": 32, "num_key_value_heads": 8}))
    write_shard(folder / "model.safetensors", shapes, is_sparse=False)
    return folder


def fresh_run(output: Path, *arguments: object) -> Run:
    output.unlink(missing_ok=True)
    os.sync()
    return run(*arguments)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench gguf_job", description=__doc__)
    parser.add_argument("--scheme", default="Q4_K_M")
    parser.add_argument("--rounds", type=int, default=3, help="of clquant, after one that warms the kernel cache")
    parser.add_argument("--folder", default=COMMAND.parent, help="on the disk to measure; it needs 6 GiB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        model = write_folder(Path(scratch) / "model")
        f16, theirs, ours = (model.with_name(f"{name}.gguf") for name in ("f16", "theirs", "ours"))
        converter = fresh_run(f16, sys.executable, CONVERTER, model, "--outfile", f16, "--outtype", "f16")
        quantizer = fresh_run(theirs, PROGRAMS / "llama-quantize", f16, theirs, arguments.scheme, THREADS)
        command = (COMMAND, "quantize", model, "-o", ours, "--scheme", arguments.scheme)
        runs = [fresh_run(ours, *command) for _ in range(arguments.rounds + 1)][1:]
        sizes = [path.stat().st_size / MIB for path in (theirs, ours)]
    seconds, peer_seconds = statistics.median(each.seconds for each in runs), converter.seconds + quantizer.seconds
    rows = [
        [f"convert_hf_to_gguf.py ({converter.seconds:.1f} s), then llama-quantize", f"{peer_seconds:.1f}", "1"],
        ["clquant", f"{seconds:.1f}", f"{peer_seconds / seconds:.1f}"],
    ]
    peaks = [max(converter.peak_mib, quantizer.peak_mib), max(each.peak_mib for each in runs)]
    rows = [[*row, f"{peak:.0f}", f"{size:.1f}"] for row, peak, size in zip(rows, peaks, sizes, strict=True)]
    print_table(
        f"A 2 GiB bf16 folder to {arguments.scheme}", ["tool", "seconds", "speed", "peak MiB", "file MiB"], rows
    )


if __name__ == "__main__":
    main()
