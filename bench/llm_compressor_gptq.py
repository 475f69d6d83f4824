"""Rounds one matrix with llm-compressor's GPTQ. Prints the least seconds that took, and saves the rounded weights."""

import sys
import time

import numpy as np
import torch
from compressed_tensors.quantization import preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams
from llmcompressor.modifiers.gptq.gptq_quantize import quantize_weight


def main(problem: str, output: str, rounds: str) -> None:
    arrays = np.load(problem)
    weights, hessian = torch.from_numpy(arrays["weights"]), torch.from_numpy(arrays["hessian"])
    arguments = preset_name_to_scheme("W4A16", ["Linear"]).weights
    arguments.actorder = "weight"
    seconds = []
    for _ in range(int(rounds)):
        batch = weights[None].clone(), hessian[None].clone()
        start = time.perf_counter()
        scale, zero_point = calculate_qparams(*weights.unflatten(1, (-1, 128)).aminmax(dim=2), arguments)
        rounded = quantize_weight(*batch, scale[None], zero_point[None], None, arguments)[0]
        seconds.append(time.perf_counter() - start)
    np.save(output, rounded[0].numpy())
    print(min(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
