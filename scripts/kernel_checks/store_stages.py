"""Stores a real model, and the activations and weights of two of its stages: store_stages.py FOLDER

A stage's file is three 64-bit sizes (tokens, rows and columns), and then the inputs and the weights as f32.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
STAGES = ("encoder.layer.0.attention.self.query", "encoder.layer.5.attention.output.dense")
TEXT = Path(__file__).parents[2] / "LICENSE"


def store(path: Path, module: torch.nn.Linear, inputs: tuple[torch.Tensor]) -> None:
    tokens, weights = inputs[0].flatten(end_dim=-2).numpy(), module.weight.numpy()
    path.write_bytes(
        np.array([len(tokens), *weights.shape], np.uint64).tobytes() + tokens.tobytes() + weights.tobytes()
    )


def main(folder: Path) -> None:
    source = folder / "model"
    snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"], ignore_patterns=["*/*"], local_dir=source)
    model = AutoModel.from_pretrained(source, dtype=torch.float32).requires_grad_(False)
    for name in STAGES:
        model.get_submodule(name).register_forward_pre_hook(partial(store, folder / f"{name}.stage"))
    tokenizer = AutoTokenizer.from_pretrained(source)
    model(**tokenizer(TEXT.read_text(), truncation=True, max_length=512, return_tensors="pt"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
