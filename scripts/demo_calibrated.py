"""Quantizes a real model with and without calibration, and measures both. `./dev demo --calibrated` runs this."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download


def clquant(folder: Path, *arguments: str) -> None:
    print(f"\n$ clquant {shlex.join(arguments)}", flush=True)
    command = Path(os.environ["CLQUANT_NATIVE_DIR"], "clquant").absolute()
    if status := subprocess.run([command, *arguments], cwd=folder, check=False).returncode:
        sys.exit(status)


def main(scratch: str, model: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    if Path(model).is_dir():
        model = str(Path(model).absolute())
    else:
        snapshot_download(
            model, allow_patterns=["*.json", "*.jinja", "*.txt", "*.safetensors"], ignore_patterns=["*/*"]
        )
    folder = Path(scratch)
    folder.mkdir(parents=True, exist_ok=True)
    print(f"The outputs go to {folder}. This takes a few minutes.")
    clquant(folder, "quantize", model, "-o", "plain", "--scheme", "int4", "--force", "--quiet")
    data = ["--calibration", "self", "--samples", "32", "--sample-length", "256"]
    clquant(folder, "quantize", model, "-o", "calibrated", "--scheme", "int4", *data, "--force")
    clquant(folder, "evaluate", model, "plain", "calibrated", "--samples", "16", "--sample-length", "128")


if __name__ == "__main__":
    main(*sys.argv[1:])
