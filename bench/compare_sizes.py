"""--size beside llama-quantize's mixes and llm-compressor's GPTQ. Outputs and scores are kept between runs."""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy
from gguf import GGUFReader
from safetensors.torch import load_file
from transformers import AutoTokenizer

import clquant
from bench.compare_calibrated import ENCODER, LENGTH, Study, code_windows, folder_of
from bench.compare_gguf_quality import MODELS, Peer
from bench.compare_quality import CACHE, text_windows
from bench.llama_cpp import output_of
from bench.processes import COMMAND, MIB
from bench.timing import THREADS, print_table

TARGET_MIXES = ["Q3_K_M", "Q4_K_M"]
# No GGUF type below 4.25 bits suits SmolLM2's rows of 576, and compressed-tensors cannot hold GPT-2.
CURVES: dict[str, dict[str, list[Any]]] = {
    "SmolLM2": {
        "clquant, GGUF": ["4.4bpw", "5.8bpw", "8bpw"],
        "clquant, compressed-tensors": ["2.8bpw", "4.4bpw", "6.7bpw"],
        "llama.cpp": ["Q2_K", "Q3_K_M", "Q4_K_M", "Q6_K"],
        "llm-compressor": [3, 4, 6],
    },
    "GPT-2": {
        "clquant, GGUF": ["2.9bpw", "4bpw", "5.5bpw", "8bpw"],
        "llama.cpp": ["IQ2_XXS", "Q2_K", "Q3_K_M", "Q4_K_M", "Q6_K"],
    },
}
CURVE_TOKENS = 2048


def make_sizes(model: Path, output: Path, sizes: list[Any], *options: object) -> list[Path]:
    """One job makes them all."""
    is_gguf = output.suffix == ".gguf"
    paths = [output.with_stem(f"{output.stem}-{size}") if is_gguf else output / str(size) for size in sizes]
    if missing := [str(size) for size, path in zip(sizes, paths, strict=True) if not path.exists()]:
        target = output if len(missing) > 1 else next(path for path in paths if not path.exists())
        output_of(COMMAND, "quantize", model, "-o", target, "--size", ",".join(missing), *options)
    return paths


def gguf_rows(peer: Peer, samples: int) -> Iterator[list[object]]:
    theirs = [peer.result(mix, True) for mix in TARGET_MIXES]
    data = ("--calibration", "self", "--samples", samples)
    files = make_sizes(peer.model, peer.folder / f"self-{samples}.gguf", [size for _, size in theirs], *data)
    for mix, (divergence, size), file in zip(TARGET_MIXES, theirs, files, strict=True):
        ours = peer.divergence(file)
        yield [
            peer.name,
            mix,
            divergence,
            ours,
            f"{ours.mean / divergence.mean:.2f}",
            f"{file.stat().st_size / size:.4f}",
        ]


def folder_bytes(folder: Path, pattern: str = "*") -> int:
    return sum(path.stat().st_size for path in folder.glob(pattern) if path.name != "scores.json")


def make_timed(study: Study, output: Path, size: int, embeddings: str | None) -> None:
    firsts, start = dict[str, float](), time.perf_counter()

    def note(item: str, *_: int) -> None:
        firsts.setdefault(item, time.perf_counter() - start)

    options: dict[str, Any] = {"embeddings": embeddings, "calibration": study.tokens, "progress": note}
    report = clquant.quantize_checkpoint(study.model, output, size=size, **options)
    choosing = firsts[report.stages[0].names[0].removesuffix(".weight")]
    print(f"{output.name}: choosing took {choosing:.0f} s, and calibrating {report.seconds - choosing:.0f} s")


def int4_rows(study: Study) -> Iterator[list[object]]:
    uniform = study.output("calibrated", "int4")
    if not uniform.exists():
        study.make("calibrated", "int4")
    outputs = {None: study.cache / "sized", "auto": study.cache / "sized-with-embeddings"}
    for embeddings, output in outputs.items():
        if not output.exists():
            make_timed(study, output, folder_bytes(uniform), embeddings)
    scores = study.scores([uniform, *outputs.values()])
    for index, text in enumerate(("prose", "code")):
        first, *others = (found[index] for found in scores.values())
        yield [text, f"{first:#.3g}", *(f"{other:#.3g} ({other / first:.2f})" for other in others)]


def encoder_rows(study: Study) -> Iterator[list[object]]:
    """It is judged on 32 pieces of each text."""
    encoder, tokenizer = folder_of(ENCODER), AutoTokenizer.from_pretrained(study.model)
    windows = (text_windows(study.model, 4096), code_windows(study.model))
    texts = [tokenizer.batch_decode(tokens.reshape(32, -1)[:, :64]) for tokens in windows]
    written = tokenizer.batch_decode(numpy.load(study.tokens), skip_special_tokens=True)
    amount = {"samples": 32, "sample_length": 128}
    choices: dict[str, dict[str, Any]] = {
        "none": {},
        "`self`": {"calibration": "self", **amount},
        "text": {"calibration": written, **amount},
    }
    with tempfile.TemporaryDirectory(dir=study.cache) as scratch:
        for name, options in choices.items():
            output = Path(scratch, name.strip("`"))
            clquant.quantize_checkpoint(encoder, output, size="20MiB", dtype="f16", **options)
            scores = [clquant.evaluate(encoder, [output], text=text).quantized[0] for text in texts]
            yield [name, f"{folder_bytes(output) / MIB:.2f}", *(f"{score.cosine:.4f}" for score in scores)]


def gptq(study: Study, bits: int) -> Path:
    output, script = study.output("gptq", f"int{bits}"), Path(__file__).with_name("llm_compressor_calibrated.py")
    if not output.exists():
        partial = output.with_suffix(".part")
        output_of(
            CACHE / "compressor/bin/python", script, study.model, study.tokens, partial, "gptq", f"W{bits}A16", 64
        )
        shutil.move(partial, output)
    return output


def outputs_of(peer: Peer, study: Study, tool: str, steps: list[Any]) -> list[Path]:
    if tool == "llama.cpp":
        return [peer.file(mix, True) for mix in steps]
    if tool == "llm-compressor":
        return [gptq(study, bits) for bits in steps]
    if tool == "clquant, GGUF":
        return make_sizes(peer.model, study.cache / "curve.gguf", steps, "--calibration", study.tokens)
    return make_sizes(peer.model, study.cache / "curve", steps, "--calibration", study.tokens, "--embeddings", "auto")


def curves_of(peer: Peer, samples: int) -> dict[str, list[tuple[float, float]]]:
    """A size counts the tensors, and the peer's kept ones as 16 bits, since it runs and saves in f32."""
    study = Study(MODELS[peer.name], samples)
    outputs = {tool: outputs_of(peer, study, tool, steps) for tool, steps in CURVES[peer.name].items()}
    file = study.cache / "curve.json"
    known = json.loads(file.read_text()) if file.exists() else {}
    if missing := [path for paths in outputs.values() for path in paths if str(path) not in known]:
        readable = [peer.in_floats(path) if path.name.startswith("IQ") else path for path in missing]
        found = clquant.evaluate(study.model, readable, text=text_windows(study.model, CURVE_TOKENS)).quantized
        known |= {str(path): score.kl_divergence for path, score in zip(missing, found, strict=True)}
        file.write_text(json.dumps(known))
    weights = tensor_totals(outputs["clquant, GGUF"][0])[1]
    return {
        tool: [(8 * tensor_totals(path)[0] / weights, known[str(path)]) for path in paths]
        for tool, paths in outputs.items()
    }


def tensor_totals(path: Path) -> tuple[int, int]:
    """The bytes of its tensors, and for a GGUF file their number of weights."""
    if path.suffix == ".gguf":
        tensors = GGUFReader(path).tensors
        return sum(int(tensor.n_bytes) for tensor in tensors), sum(int(tensor.n_elements) for tensor in tensors)
    stored = load_file(path / "model.safetensors").values()
    return sum(tensor.numel() * (2 if tensor.is_floating_point() else tensor.element_size()) for tensor in stored), 0


def print_curves(peers: list[Peer], samples: int, plot: Path) -> None:
    curves = {peer.name: curves_of(peer, samples) for peer in peers}
    rows = [
        [model, tool, f"{bits:.2f}", f"{divergence:#.3g}"]
        for model, tools in curves.items()
        for tool, points in tools.items()
        for bits, divergence in points
    ]
    print_table(f"KL divergence against size, drawn in {plot}", ["model", "tool", "bits", "KL divergence"], rows)
    output_of(CACHE / "plots/bin/python", Path(__file__).with_name("plot_curves.py"), json.dumps(curves), plot)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench sizes", description=__doc__)
    parser.add_argument("--only", choices=["gguf", "int4", "encoder", "curve"])
    parser.add_argument("--model", action="append", choices=list(MODELS))
    parser.add_argument("--threads", type=int, default=THREADS, help="of llama.cpp")
    parser.add_argument("--plot", type=Path, default=COMMAND.parent / "sizes.svg")
    arguments = parser.parse_args()
    os.environ["CLQUANT_PYTHON"] = str(CACHE / "newest/bin/python")
    peers = [Peer(name, 8, arguments.threads) for name in arguments.model or MODELS]
    if arguments.only in (None, "gguf"):
        header = ["model", "the size of", "llama-quantize", "clquant", "ratio", "size, of the peer's"]
        print_table("Mean KL divergence", header, (row for peer in peers for row in gguf_rows(peer, 16)))
    if arguments.only in (None, "int4"):
        header = ["text", "`int4`", "`--size`", "with `--embeddings auto`"]
        print_table(f"KL divergence, from 64 × {LENGTH} tokens", header, int4_rows(Study(MODELS["SmolLM2"])))
    if arguments.only in (None, "encoder"):
        header = ["calibration", "MiB", "prose", "code"]
        print_table(f"{ENCODER}: the mean cosine", header, encoder_rows(Study(MODELS["SmolLM2"])))
    if arguments.only in (None, "curve"):
        print_curves(peers, 16, arguments.plot)


if __name__ == "__main__":
    main()
