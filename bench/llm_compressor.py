"""Quantizes a model with llm-compressor's data-free path, and prints the seconds that took after its imports."""

import sys
import time

from compressed_tensors.quantization import QuantizationArgs, preset_name_to_scheme
from llmcompressor import model_free_ptq


def main(model: str, output: str, preset: str, group_size: str = "") -> None:
    scheme = preset_name_to_scheme(preset, ["Linear"])
    if group_size:
        scheme.weights.group_size = int(group_size)
    elif preset == "W8A16":  # the preset has groups; clquant's int8 has a scale for each row
        scheme.weights = QuantizationArgs(num_bits=8, type="int", strategy="channel")
    start = time.perf_counter()
    model_free_ptq(model, output, scheme, ignore=["lm_head", "re:.*embed_tokens"], device="cpu")
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
