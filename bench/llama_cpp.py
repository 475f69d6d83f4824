"""llama.cpp's programs and converter, as ./dev installs them."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from safetensors.numpy import load_file, save_file

CACHE = Path(os.environ["CLQUANT_CACHE"])
PROGRAMS = CACHE / "ggml/bin"
CONVERTER = CACHE / "llama.cpp-converter/convert_hf_to_gguf.py"


def output_of(*arguments: object) -> str:
    """All that a program prints."""
    done = subprocess.run(list(map(str, arguments)), stdin=subprocess.DEVNULL, capture_output=True, check=False)
    printed = (done.stdout + done.stderr).decode(errors="replace")
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{printed[-4000:]}")
    return printed


def llama(program: str, *arguments: object) -> str:
    return output_of(PROGRAMS / f"llama-{program}", *arguments)


def convert(folder: Path, output: Path, dtype: str) -> None:
    output_of(sys.executable, CONVERTER, folder, "--outfile", output, "--outtype", dtype)


def convert_without_masks(folder: Path, output: Path, dtype: str) -> None:
    """The converter fails on the attention masks that GPT-2 stores beside its weights."""
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch) / "gpt2", ignore=shutil.ignore_patterns("*.safetensors")))
        tensors = load_file(folder / "model.safetensors")
        weights = {name: values for name, values in tensors.items() if not name.endswith(".attn.bias")}
        save_file(weights, copy / "model.safetensors", {"format": "pt"})
        convert(copy, output, dtype)
