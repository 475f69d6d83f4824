"""KL divergence of GGUF files beside llama-quantize's, as llama-perplexity measures it. The peer's side is cached."""

import argparse
import functools
import gzip
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download

from bench.llama_cpp import CACHE, convert, convert_without_masks, llama, output_of
from bench.processes import COMMAND
from bench.timing import THREADS, print_table

MODELS = {"SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct", "GPT-2": "openai-community/gpt2"}
DATA = ("none", "importances", "self")


@dataclass
class Divergence:
    mean: float
    error: float

    def __str__(self) -> str:
        return f"{self.mean:.4f} ± {self.error:.4f}"


def read_divergence(log: str) -> Divergence:
    found = re.search(r"Mean\s+KLD:\s+(\S+) ±\s+(\S+)", log)
    if not found:
        raise RuntimeError(f"llama-perplexity gave no divergence:\n{log[-2000:]}")
    return Divergence(float(found[1]), float(found[2]))


def passages(part: int, count: int) -> str:
    """Evenly spaced passages of about 512 tokens, from one half of Ambrose Bierce's The Devil's Dictionary (1911)."""
    book = gzip.decompress((CACHE / "text/usr/share/dictd/devil.dict.dz").read_bytes()).decode(errors="ignore")
    book = re.sub(r"\s+", " ", book[book.index("ABASEMENT") : book.index("ZOOLOGY")])
    half = book[part * len(book) // 2 : (part + 1) * len(book) // 2]
    starts = [half.index(". ", len(half) * index // count) + 2 for index in range(count)]
    return "\n\n".join(half[start : start + 2400] for start in starts)


class Peer:
    """llama.cpp's files for one model. Each is made when it is first needed."""

    def __init__(self, name: str, chunks: int, threads: int) -> None:
        self.name, self.chunks, self.threads = name, chunks, threads
        self.model = Path(snapshot_download(MODELS[name], allow_patterns=["*.json", "*.txt", "model.safetensors"]))
        self.folder = CACHE / "gguf-quality" / f"{name}-{chunks}"
        self.folder.mkdir(parents=True, exist_ok=True)
        # An f32 cache keeps attention fast in builds that convert f16 in software.
        self.settings = ["-c", 512, "-b", 512, "-t", threads, "-fa", "off", "-ctk", "f32", "-ctv", "f32"]

    def cached(self, name: str, make: Callable[[Path], object]) -> Path:
        path = self.folder / name
        if not path.exists():
            make(path.with_stem("partial"))
            path.with_stem("partial").rename(path)
        return path

    def f16(self) -> Path:
        converter = convert_without_masks if self.name == "GPT-2" else convert
        return self.cached("f16.gguf", lambda path: converter(self.model, path, "f16"))

    def run_on_text(self, program: str, part: int, *options: object) -> None:
        text = self.cached(f"text-{part}.txt", lambda path: path.write_text(passages(part, self.chunks)))
        llama(program, "-m", self.f16(), "-f", text, "--chunks", self.chunks, *self.settings, *options)

    def importances(self) -> Path:
        options = ("--no-ppl", "--process-output", "-o")
        return self.cached("imatrix.gguf", functools.partial(self.run_on_text, "imatrix", 0, *options))

    def judge(self, quantized: Path) -> str:
        base = self.cached("base.kld", functools.partial(self.run_on_text, "perplexity", 1, "--kl-divergence-base"))
        return llama("perplexity", "-m", quantized, "--kl-divergence-base", base, "--kl-divergence", *self.settings)

    def file(self, mix: str, has_importances: bool) -> Path:
        def quantize(path: Path) -> None:
            options = ["--imatrix", self.importances()] if has_importances else []
            llama("quantize", *options, self.f16(), path, mix, self.threads)

        return self.cached(mix + "-importances" * has_importances + ".gguf", quantize)

    def in_floats(self, file: Path) -> Path:
        """For a type that clquant cannot decode."""
        return self.cached(
            f"{file.stem}-f16.gguf", lambda path: llama("quantize", "--allow-requantize", file, path, "F16")
        )

    def divergence(self, file: Path) -> Divergence:
        return read_divergence(
            self.cached(f"{file.stem}.log", lambda path: path.write_text(self.judge(file))).read_text()
        )

    def result(self, mix: str, has_importances: bool) -> tuple[Divergence, int]:
        file = self.file(mix, has_importances)
        return self.divergence(file), file.stat().st_size


def compare(peer: Peer, mix: str, data: str, samples: int | None) -> list[object]:
    theirs, their_bytes = peer.result(mix, data != "none")
    options = {"none": [], "importances": ["--imatrix", str(peer.importances())], "self": ["--calibration", "self"]}[
        data
    ]
    options += ["--samples", str(samples)] if samples and data == "self" else []
    with tempfile.TemporaryDirectory(dir=peer.folder) as scratch:
        file = Path(scratch) / "model.gguf"
        output_of(COMMAND, "quantize", peer.model, "-o", file, "--scheme", mix, *options)
        ours, size = read_divergence(peer.judge(file)), file.stat().st_size / their_bytes
    return [peer.name, mix, data, theirs, ours, f"{ours.mean / theirs.mean:.2f}", f"{size:.4f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench gguf_quality", description=__doc__)
    parser.add_argument("--model", action="append", choices=list(MODELS))
    parser.add_argument("--scheme", action="append", help="a mix; by default Q4_0 and Q4_K_M")
    parser.add_argument("--data", action="append", choices=DATA, help="for 'self', the peer has importances")
    parser.add_argument("--chunks", type=int, default=8, help="of 512 tokens, in each of the two texts")
    parser.add_argument("--samples", type=int, help="of the calibration; by default the command's own number")
    parser.add_argument("--threads", type=int, default=THREADS, help="of llama.cpp")
    arguments = parser.parse_args()
    peers = [Peer(name, arguments.chunks, arguments.threads) for name in arguments.model or MODELS]
    mixes = arguments.scheme or ["Q4_0", "Q4_K_M"]
    kinds = arguments.data or DATA
    rows = (compare(peer, mix, data, arguments.samples) for peer in peers for mix in mixes for data in kinds)
    header = ["model", "mix", "data", "llama-quantize", "clquant", "ratio", "size, of the peer's"]
    print_table("Mean KL divergence from the f16 model", header, rows)


if __name__ == "__main__":
    main()
