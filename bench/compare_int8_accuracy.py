"""What each calibration method keeps of a float model, when it runs through clquant's int8 layers."""

import argparse
import copy
import time
from collections.abc import Iterator

import torch
from torch import nn

import clquant
from bench import vision
from bench.timing import print_table


def converted(model: nn.Module, pictures: torch.Tensor, batch: int) -> Iterator[tuple[str, nn.Module]]:
    with clquant.torch.calibrate(model) as calibrator:
        vision.logits_of(model, pictures, batch)
    for method in vision.METHODS:
        yield method, clquant.torch.convert(copy.deepcopy(model), calibrator.compute(method))


def fashion_mnist_rows() -> Iterator[tuple[str, str]]:
    training, labels = vision.fashion_mnist("train")
    pictures, expected = vision.fashion_mnist("t10k")
    model = vision.train_small_cnn(training, labels)
    for name, each in [("float", model), *converted(model, training[:1024], 256)]:
        yield name, f"{(vision.logits_of(each, pictures, 500).argmax(1) == expected).double().mean():.2%}"


def timed_logits(model: nn.Module, pictures: torch.Tensor) -> tuple[torch.Tensor, str]:
    vision.logits_of(model, pictures[:16], 16)
    start = time.perf_counter()
    logits = vision.logits_of(model, pictures, 16)
    return logits, f"{len(pictures) / (time.perf_counter() - start):.0f}"


def resnet_rows(count: int) -> Iterator[tuple[str, ...]]:
    model, pictures = vision.resnet18().to(memory_format=torch.channels_last), vision.crops(count, seed=1)
    expected, rate = timed_logits(model, pictures)
    sure = expected.softmax(1).amax(1) > 0.5
    yield "float", "", f"{sure.sum()} crops", "", rate
    for method, each in converted(model, vision.crops(256, seed=0), 16):
        logits, rate = timed_logits(each, pictures)
        same, snr = vision.agreement(logits, expected)
        same_where_sure, _ = vision.agreement(logits[sure], expected[sure])
        yield method, f"{same:.1f}%", f"{same_where_sure:.1f}%", f"{snr:.1f} dB", rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["fashion-mnist", "resnet"])
    parser.add_argument("--pictures", type=int, default=512, help="how many to compare ResNet-18's answers on")
    arguments = parser.parse_args()
    if arguments.only != "resnet":
        print_table("A small CNN on Fashion-MNIST's 10,000 test pictures", ["method", "accuracy"], fashion_mnist_rows())
    if arguments.only != "fashion-mnist":
        print_table(
            f"ResNet-18, calibrated on 256 crops and compared on {arguments.pictures} others",
            ["method", "same top class", "where float is over 50% sure", "logit SNR", "pictures/s"],
            resnet_rows(arguments.pictures),
        )


if __name__ == "__main__":
    main()
