"""Calibrated quantization beside llm-compressor's GPTQ, AWQ and AutoRound: quality, time and memory.

All of it takes hours on two cores, so outputs and scores are kept, and a later run fills in what is missing.
"""

import argparse
import json
import os
import shutil
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM

import clquant
from bench.compare_quality import CACHE, PRESETS, WINDOW, quantize, text_windows
from bench.processes import COMMAND, Run, run
from bench.timing import print_table

SAMPLES, LENGTH = 64, 256
PROSE_TOKENS = 4096
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SCHEMES = ["int4", "int4 --asymmetric", "nvfp4", "mxfp4", "mxfp8", "fp8", "fp8-block", "int8"]
PEERS = {"gptq": "GPTQ", "gptq-imatrix": "GPTQ, importance search", "awq": "AWQ", "autoround": "AutoRound"}
METHODS = ["plain", "calibrated", *PEERS]


def folder_of(model: str) -> str:
    patterns = ["*.json", "*.txt", "*.safetensors"]
    return model if Path(model).is_dir() else snapshot_download(model, allow_patterns=patterns, ignore_patterns=["*/*"])


@torch.no_grad()
def write_tokens(folder: str, path: Path) -> None:
    """Plain transformers samples them, so that they owe nothing to either tool."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    tokenizer, generator = AutoTokenizer.from_pretrained(folder), torch.Generator().manual_seed(0)
    special = {*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder}
    ordinary = torch.tensor([token for token in range(len(tokenizer)) if token not in special])
    columns, cache = [ordinary[torch.randint(len(ordinary), (SAMPLES, 1), generator=generator)]], None
    while len(columns) < LENGTH:
        output = model(columns[-1], past_key_values=cache, use_cache=True)
        cache, sums = output.past_key_values, output.logits[:, -1].softmax(-1).cumsum(-1)
        draws = torch.rand(SAMPLES, 1, generator=generator) * sums[:, -1:]
        columns.append(torch.searchsorted(sums, draws).clamp(max=sums.shape[1] - 1))
    numpy.save(path, torch.cat(columns, 1).numpy().astype("int32"))


def code_windows(folder: str) -> Any:
    """From the middle of some modules of Python's standard library."""
    names = ["argparse", "fractions", "ipaddress", "tarfile"]
    texts = [Path(sysconfig.get_path("stdlib"), f"{name}.py").read_text() for name in names]
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return torch.tensor([tokenizer(text[len(text) // 2 :][: 10 * WINDOW])["input_ids"][:WINDOW] for text in texts])


class Study:
    """One language model's calibration tokens, outputs and scores."""

    def __init__(self, model: str, samples: int = SAMPLES) -> None:
        self.model = folder_of(model)
        self.cache = CACHE / "calibrated" / f"{Path(model).name}-{samples}x{LENGTH}"
        self.cache.mkdir(parents=True, exist_ok=True)
        self.tokens = self.cache / "tokens.npy"
        if samples != SAMPLES:
            numpy.save(self.tokens, numpy.load(Study(model).tokens)[:samples])
        elif not self.tokens.exists():
            write_tokens(self.model, self.tokens)

    def output(self, method: str, scheme: str) -> Path:
        return self.cache / f"{method}-{scheme.replace(' --', '-')}"

    def plan(self, scheme: str) -> list[dict[str, Any]]:
        """The tensors that the scheme can take."""
        try:
            report = json.loads(quantize(self.model, self.cache / "plan", scheme, "--dry-run").output)
        except RuntimeError:
            return []
        return [tensor for tensor in report["outputs"][0]["tensors"] if tensor["scheme"]]

    def make(self, method: str, scheme: str) -> Run:
        output = self.output(method, scheme)
        if method not in PEERS:
            data = [] if method == "plain" else ["--calibration", self.tokens]
            return run(COMMAND, "quantize", self.model, "-o", output, "--force", "--scheme", *scheme.split(), *data)
        script, partial = Path(__file__).with_name("llm_compressor_calibrated.py"), output.with_suffix(".part")
        settings = (method, PRESETS[scheme], self.plan(scheme)[0]["group_size"] or "")
        done = run(CACHE / "compressor/bin/python", script, self.model, self.tokens, partial, *settings)
        shutil.rmtree(output, ignore_errors=True)
        partial.rename(output)
        return done

    def scores(self, outputs: list[Path]) -> dict[Path, list[float]]:
        """The KL divergence on prose and on code. A score is kept in its output, and so goes when that is replaced."""
        if missing := [output for output in outputs if not (output / "scores.json").exists()]:
            texts = (text_windows(self.model, PROSE_TOKENS), code_windows(self.model))
            found = [clquant.evaluate(self.model, missing, text=text).quantized for text in texts]
            for output, *scores in zip(missing, *found, strict=True):
                (output / "scores.json").write_text(json.dumps([score.kl_divergence for score in scores]))
        return {output: json.loads((output / "scores.json").read_text()) for output in outputs}


def print_quality(study: Study, schemes: list[str], methods: list[str]) -> None:
    """Makes the outputs of `schemes` by `methods`, and shows every output that there is."""
    for scheme in filter(study.plan, schemes):
        for method in methods:
            if not study.output(method, scheme).exists() and (method not in PEERS or scheme in PRESETS):
                study.make(method, scheme)
    cells = {scheme: [study.output(method, scheme) for method in METHODS] for scheme in SCHEMES}
    scores = study.scores([output for row in cells.values() for output in row if output.exists()])
    for index, text in enumerate(("prose", "code")):
        rows = []
        for scheme, outputs in cells.items():
            _, ours, gptq, *_ = values = [scores[output][index] if output in scores else None for output in outputs]
            shown = [f"{value:#.3g}" if value else "" for value in values]
            rows += [[f"`{scheme}`", *shown, f"{ours / gptq:.2f}" if ours and gptq else ""]] * any(values)
        header = ["scheme", "without data", "calibrated", *PEERS.values(), "of GPTQ's"]
        print_table(f"KL divergence on {text}", header, rows)


def encoder_rows(study: Study, schemes: list[str], scratch: Path) -> Iterator[list[object]]:
    """It is calibrated on the language model's text, and judged on 16 pieces of each text."""
    encoder, tokenizer = folder_of(ENCODER), AutoTokenizer.from_pretrained(study.model)
    written = tokenizer.batch_decode(numpy.load(study.tokens), skip_special_tokens=True)
    (scratch / "text.txt").write_text("\n\n".join(written))
    amount: dict[str, Any] = {"samples": 32, "sample_length": 128}
    choices: tuple[dict[str, Any], ...] = (
        {},
        {"calibration": scratch / "text.txt", **amount},
        {"calibration": "self", **amount},
    )
    windows = (text_windows(study.model, PROSE_TOKENS), code_windows(study.model))
    texts = [tokenizer.batch_decode(tokens.reshape(16, -1)[:, :128]) for tokens in windows]
    for scheme in schemes:
        outputs = [scratch / str(index) for index in range(len(choices))]
        for output, options in zip(outputs, choices, strict=True):
            name, *flags = scheme.split()
            clquant.quantize_checkpoint(encoder, output, name, asymmetric=bool(flags), force=True, **options)
        found = [clquant.evaluate(encoder, outputs, text=text).quantized for text in texts]
        yield [f"`{scheme}`", *(f"{1000 * (1 - (score.cosine or 0)):#.3g}" for scores in found for score in scores)]


def cost_rows(study: Study, scheme: str) -> Iterator[list[object]]:
    ours, peer = study.make("calibrated", scheme), study.make("gptq", scheme)
    yield ["clquant", f"{ours.seconds:.0f}", f"{ours.peak_mib:.0f}"]
    yield ["llm-compressor's GPTQ", f"{peer.seconds:.0f}", f"{peer.peak_mib:.0f}"]
    yield ["that without its imports", f"{float(peer.output.split()[-1]):.0f}", ""]
    yield ["ratio", f"{ours.seconds / peer.seconds:.2f}", f"{ours.peak_mib / peer.peak_mib:.2f}"]


def growth_rows(scratch: Path) -> Iterator[list[object]]:
    """A random Llama of width 128. The first run only compiles the kernels."""
    for index, (layers, samples) in enumerate([(2, 4), (2, 32), (20, 32), (2, 320)]):
        sizes = {"hidden_size": 128, "intermediate_size": 512, "num_attention_heads": 4, "vocab_size": 1024}
        LlamaForCausalLM(LlamaConfig(num_hidden_layers=layers, **sizes)).save_pretrained(scratch / "llama")
        numpy.save(scratch / "tokens.npy", numpy.random.default_rng(0).integers(3, 1024, (samples, LENGTH)))
        done = quantize(str(scratch / "llama"), scratch / "out", "int4", "--calibration", str(scratch / "tokens.npy"))
        if index:
            yield [layers, samples, f"{done.peak_mib:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench calibrated", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder or a hub name")
    parser.add_argument("--samples", type=int, choices=[16, 32, SAMPLES], default=SAMPLES)
    parser.add_argument("--scheme", action="append", choices=SCHEMES)
    parser.add_argument("--method", action="append", choices=METHODS, help="by default clquant's two and GPTQ")
    parser.add_argument("--only", choices=["quality", "encoder", "cost", "growth"])
    parser.add_argument("--again", action="store_true", help="replace clquant's outputs, as after a change to it")
    arguments = parser.parse_args()
    # The peer runs on transformers 5, so the command does too.
    os.environ["CLQUANT_PYTHON"] = str(CACHE / "newest/bin/python")
    study, schemes = Study(arguments.model, arguments.samples), arguments.scheme or SCHEMES
    for scheme in schemes if arguments.again else ():
        for method in ("plain", "calibrated"):
            shutil.rmtree(study.output(method, scheme), ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=study.cache) as scratch:
        if arguments.only in (None, "growth"):
            print_table("Peak memory", ["layers", "samples", "MiB"], growth_rows(Path(scratch)))
        if arguments.only in (None, "cost"):
            print_table(f"The whole job, {schemes[0]}", ["tool", "seconds", "MiB"], cost_rows(study, schemes[0]))
        if arguments.only in (None, "encoder"):
            columns = [f"{text}: {data}" for text in ("prose", "code") for data in ("no data", "text", "`self`")]
            title = f"{ENCODER}: 1000 × (1 − cosine)"
            print_table(title, ["scheme", *columns], encoder_rows(study, schemes, Path(scratch)))
        if arguments.only in (None, "quality"):
            print_quality(study, schemes, arguments.method or METHODS[:3])


if __name__ == "__main__":
    main()
