"""A real model's perplexity and KL divergence under each scheme and rule, beside llm-compressor's data-free result."""

import argparse
import functools
import gzip
import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.processes import COMMAND, run
from bench.timing import print_table
from clquant import _native

CACHE = Path(os.environ["CLQUANT_CACHE"])
WINDOW = 512

# Each scheme's options, with the peer's preset for it.
PRESETS = {
    "mxfp4": "MXFP4A16",
    "mxfp8": "MXFP8A16",
    "nvfp4": "NVFP4A16",
    "fp8": "FP8_DYNAMIC",
    "int8": "W8A16",
    "int4": "W4A16",
    "int4 --asymmetric": "W4A16_ASYM",
}


def text_windows(model: str, tokens: int) -> Any:
    """Evenly spaced pieces of Ambrose Bierce's The Devil's Dictionary (1911)."""
    text = gzip.decompress((CACHE / "text/usr/share/dictd/devil.dict.dz").read_bytes()).decode(errors="ignore")
    text = re.sub(r"\s+", " ", text[text.index("ABASEMENT") : text.index("ZOOLOGY")])
    tokenizer = AutoTokenizer.from_pretrained(model)
    count = max(tokens // WINDOW, 1)
    starts = [text.index(". ", len(text) * index // count) + 2 for index in range(count)]
    return torch.tensor([tokenizer(text[start : start + 8 * WINDOW])["input_ids"][:WINDOW] for start in starts])


def onednn_linear(layer: Any, inputs: Any) -> Any:
    """The same f32 product, but at full speed on AMD processors too."""
    return torch.ops.mkldnn._linear_pointwise(inputs, layer.weight, layer.bias, "none", [], "")


class Judge:
    """Runs the model in f32 with other weights, so that the weights are all that differs."""

    def __init__(self, model: str, tokens: int) -> None:
        torch.set_flush_denormal(True)  # tiny probabilities would only cost time
        self.model = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).eval()
        for module in self.model.modules():
            if isinstance(module, torch.nn.Linear):
                module.forward = functools.partial(onednn_linear, module)
        self.windows = text_windows(model, tokens)
        self.expected = list(self.predictions())

    @torch.no_grad()
    def predictions(self) -> Iterator[Any]:
        for window in self.windows:
            yield self.model(window[None, :-1], use_cache=False).logits[0].log_softmax(-1)

    def perplexity(self, losses: list[float]) -> str:
        return f"{math.exp(sum(losses) / len(losses)):.2f}"

    def loss(self, prediction: Any, window: Any) -> float:
        return float(torch.nn.functional.nll_loss(prediction, window[1:]))

    def score(self, checkpoint: Path) -> tuple[str, float]:
        """The perplexity, and the mean KL divergence from the original in nats a token."""
        plain = checkpoint.with_name("plain")
        run(COMMAND, "dequantize", checkpoint, "-o", plain)
        for shard in plain.glob("*.safetensors"):
            if self.model.load_state_dict(load_file(shard), strict=False).unexpected_keys:
                raise RuntimeError(f"{shard} has tensors that the model lacks")
        shutil.rmtree(plain)
        shutil.rmtree(checkpoint)
        losses, divergences = [], []
        for window, expected, actual in zip(self.windows, self.expected, self.predictions(), strict=True):
            losses.append(self.loss(actual, window))
            divergences.append(float(torch.sub(expected, actual, out=actual).mul_(expected.exp()).sum(-1).mean()))
        return self.perplexity(losses), sum(divergences) / len(divergences)


def rules_of(scheme: str) -> list[str]:
    """The default first."""
    found = _native.ffi.new("clq_scheme_info **")
    _native.call(_native.lib.clq_scheme_find, scheme.split()[0].encode(), found)
    return [_native.ffi.string(_native.lib.clq_scale_rule_name(rule)).decode() for rule in found[0].rules if rule]


def quantize(model: str, output: Path, scheme: str, *options: str) -> Any:
    return run(COMMAND, "quantize", model, "-o", output, "--json", "--force", "--scheme", *scheme.split(), *options)


def quantize_with_peer(model: str, output: Path, scheme: str) -> Any:
    plan = json.loads(quantize(model, output, scheme, "--dry-run").output)["outputs"][0]
    group_size = next(tensor["group_size"] or "" for tensor in plan["tensors"] if tensor["scheme"])
    script = Path(__file__).with_name("llm_compressor.py")
    return run(CACHE / "compressor/bin/python", script, model, output, PRESETS[scheme], group_size)


def quality_rows(model: str, judge: Judge, output: Path, schemes: list[str]) -> Iterator[list[object]]:
    yield ["original", "", "", judge.perplexity(list(map(judge.loss, judge.expected, judge.windows))), "", ""]
    for scheme in schemes:
        quantize_with_peer(model, output, scheme)
        perplexity, peers = judge.score(output)
        yield [f"`{scheme}`", "llm-compressor", "", perplexity, f"{peers:.5f}", ""]
        for index, rule in enumerate(rules_of(scheme)):
            snr_db = json.loads(quantize(model, output, scheme, "--scale-rule", rule).output)["outputs"][0]["snr_db"]
            perplexity, divergence = judge.score(output)
            name = f"`{rule}`" + ("" if index else " (default)")
            yield [f"`{scheme}`", name, f"{snr_db:.2f}", perplexity, f"{divergence:.5f}", f"{divergence / peers:.3f}"]


def cost_rows(model: str, output: Path, schemes: list[str]) -> Iterator[list[object]]:
    for scheme in schemes:
        quantize(model, output, scheme)  # builds the kernels
        ours = quantize(model, output, scheme)
        shutil.rmtree(output)
        peer = quantize_with_peer(model, output, scheme)
        shutil.rmtree(output)
        working = float(peer.output.split()[-1])
        times = [f"{seconds:.2f}" for seconds in (ours.seconds, peer.seconds, working)]
        yield [f"`{scheme}`", *times, f"{working / ours.seconds:.1f}×", f"{ours.peak_mib:.0f}", f"{peer.peak_mib:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench quality", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder or a hub name")
    parser.add_argument("--tokens", type=int, default=4096)
    parser.add_argument("--scheme", action="append", choices=PRESETS)
    parser.add_argument("--only", choices=["quality", "cost"])
    arguments = parser.parse_args()
    model, schemes = arguments.model, arguments.scheme or list(PRESETS)
    if not Path(model).is_dir():
        model = snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.safetensors"], ignore_patterns=["*/*"])
    with tempfile.TemporaryDirectory(dir=COMMAND.parent) as scratch:
        output = Path(scratch) / "quantized"
        if arguments.only != "quality":
            header = ["scheme", "clquant, s", "llm-compressor, s", "without its imports, s", "ratio of that"]
            header += ["clquant, MiB", "llm-compressor, MiB"]
            print_table(f"Quantizing {arguments.model}", header, list(cost_rows(model, output, schemes)))
        if arguments.only != "cost":
            judge = Judge(model, arguments.tokens)
            header = ["scheme", "rule", "signal to noise, dB", "perplexity", "KL divergence", "of the peer's"]
            title = f"{arguments.model} on {judge.windows.numel()} tokens"
            print_table(title, header, quality_rows(model, judge, output, schemes))


if __name__ == "__main__":
    main()
