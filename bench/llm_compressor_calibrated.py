"""Quantizes a model with one of llm-compressor's calibrated methods, and prints the seconds after its imports."""

import sys
import time
from typing import Any

import numpy
import torch
from compressed_tensors.quantization import QuantizationArgs, preset_name_to_scheme
from datasets import Dataset
from llmcompressor import oneshot
from llmcompressor.modifiers.autoround import AutoRoundModifier
from llmcompressor.modifiers.gptq import GPTQModifier
from llmcompressor.modifiers.quantization import QuantizationModifier
from llmcompressor.modifiers.transform.awq import AWQModifier
from transformers import AutoModelForCausalLM, AutoTokenizer

# The peer's default is 200, which takes most of an hour on two cores.
AUTOROUND_ITERATIONS = 30
# AWQ runs each layer twenty times on every sample, and keeps only one number for each channel.
AWQ_SAMPLES = 16


def recipe_of(method: str, scheme: Any) -> list[Any]:
    targets = {"config_groups": {"group_0": scheme}, "ignore": ["lm_head"]}
    if method == "awq":
        return [AWQModifier(duo_scaling="both"), QuantizationModifier(**targets)]
    if method == "autoround":
        return [AutoRoundModifier(iters=AUTOROUND_ITERATIONS, batch_size=4, enable_torch_compile=False, **targets)]
    if method == "gptq-imatrix":
        scheme.weights.observer = (
            "nvfp4_expanded_imatrix" if scheme.weights.strategy == "tensor_group" else "imatrix_mse"
        )
    return [GPTQModifier(**targets)]


def main(folder: str, tokens: str, output: str, method: str, preset: str, group_size: str = "") -> None:
    scheme = preset_name_to_scheme(preset, ["Linear"])
    scheme.input_activations = None
    if group_size:
        scheme.weights.group_size = int(group_size)
    elif preset == "W8A16":  # the preset has groups; clquant's int8 has a scale for each row
        scheme.weights = QuantizationArgs(num_bits=8, type="int", strategy="channel")
    if not torch.cuda.is_available():  # AWQ pins its inputs for a GPU even where there is none, and then fails
        torch.Tensor.pin_memory = lambda tensor: tensor
    start = time.perf_counter()
    rows = numpy.load(tokens)[: AWQ_SAMPLES if method == "awq" else None]
    dataset = Dataset.from_dict({"input_ids": rows.tolist(), "attention_mask": numpy.ones_like(rows).tolist()})
    # Most processors have no fast bf16 product, so f32 is the peer's quickest type as well as its most exact.
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    oneshot(
        model=model,
        processor=AutoTokenizer.from_pretrained(folder),
        dataset=dataset,
        recipe=recipe_of(method, scheme),
        num_calibration_samples=len(rows),
        max_seq_length=rows.shape[1],
        shuffle_calibration_samples=False,
        batch_size=1 if method == "autoround" else 8,
    )
    model.save_pretrained(output, save_compressed=True)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
