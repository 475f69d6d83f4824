"""Models and pictures for measuring what int8 costs in accuracy."""

import gzip
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

RESNET = "timm/resnet18.a1_in1k"
METHODS = ("minmax", "percentile", "kl", "mse")
# Debian's mate-backgrounds has twelve photographs of nature.
PHOTOGRAPHS = Path(os.environ.get("CLQ_PHOTOGRAPHS_DIR", "/usr/share/backgrounds/mate/nature"))
# Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf, of Zalando Research.
FASHION_MNIST = Path(os.environ.get("CLQ_FASHION_MNIST_DIR", "/usr/share/datasets/fashion-mnist"))


def resnet18() -> nn.Module:
    import timm

    return timm.create_model(f"hf-hub:{RESNET}", pretrained=True).eval()


def crops(count: int, seed: int) -> torch.Tensor:
    """Random squares from the photographs, prepared as ImageNet models expect."""
    from PIL import Image

    photographs = [Image.open(path).convert("RGB") for path in sorted(PHOTOGRAPHS.glob("*.jpg"))]
    if not photographs:
        raise FileNotFoundError(f"no .jpg in {PHOTOGRAPHS}: install mate-backgrounds, or set CLQ_PHOTOGRAPHS_DIR")
    random = np.random.default_rng(seed)
    squares = []
    for index in range(count):
        photograph = photographs[index % len(photographs)]
        side = int(min(photograph.size) * random.uniform(0.3, 1))
        left, top = (int(random.integers(size - side + 1)) for size in photograph.size)
        square = photograph.resize((224, 224), box=(left, top, left + side, top + side), reducing_gap=2)
        squares.append(np.asarray(square))
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    return ((torch.from_numpy(np.stack(squares)) / 255 - mean) / deviation).permute(0, 3, 1, 2)


def agreement(logits: Any, expected: Any) -> tuple[float, float]:
    """The percentage of pictures with the same top class, and the logits' signal-to-noise ratio in dB."""
    logits, expected = np.asarray(logits, np.float64), np.asarray(expected, np.float64)
    same = (logits.argmax(1) == expected.argmax(1)).mean()
    return 100 * float(same), 10 * float(np.log10((expected**2).sum() / ((logits - expected) ** 2).sum()))


def fashion_mnist(part: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The pictures and labels of "train" or "t10k"."""
    if not FASHION_MNIST.is_dir():
        raise FileNotFoundError(f"no {FASHION_MNIST}: install dataset-fashion-mnist, or set CLQ_FASHION_MNIST_DIR")

    def read(name: str, header_bytes: int) -> torch.Tensor:
        data = gzip.decompress((FASHION_MNIST / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(data[header_bytes:]), dtype=torch.uint8)

    return read("images-idx3", 16).reshape(-1, 1, 28, 28) / 127.5 - 1, read("labels-idx1", 8).long()


def train_small_cnn(pictures: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    """Two convolutions and two linear layers, trained for one pass."""
    torch.manual_seed(0)
    features = (nn.Conv2d(1, 16, 5, 2, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU(), nn.Flatten())
    model = nn.Sequential(*features, nn.Linear(32 * 7 * 7, 64), nn.ReLU(), nn.Linear(64, 10))
    batches = list(zip(pictures.split(128), labels.split(128), strict=True))
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=len(batches))
    for batch, expected in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch), expected).backward()
        optimizer.step()
        schedule.step()
    return model.eval()


def logits_of(model: nn.Module, pictures: torch.Tensor, batch: int) -> torch.Tensor:
    with torch.no_grad():
        return torch.cat([model(part) for part in pictures.split(batch)])
