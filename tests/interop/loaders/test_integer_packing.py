"""Integers of 2 to 8 bits, packed again and unpacked by compressed-tensors itself."""

import json

import pytest
import torch
from checkpoint_tools import IS_NEWEST, dequantize, quantize
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32, unpack_from_int32
from safetensors.torch import load_file, save_file

MODULE = "model.layers.0.mlp.up_proj"
SCHEMES = {2: "int2", 3: "int3", 4: "int4", 5: "int5", 6: "int6", 7: "int7", 8: "int8-group"}
# Neither a row of codes nor a column of zero points fills its last word.
ROWS, COLUMNS, GROUP = 75, 72, 24


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("bits", SCHEMES)
def test_the_words_are_those_of_compressed_tensors(tmp_path, bits, asymmetric):
    if 32 % bits and not IS_NEWEST:
        pytest.skip("older releases pad each word")
    weights = torch.randn(ROWS, COLUMNS, generator=torch.Generator().manual_seed(bits))
    (tmp_path / "model").mkdir()
    save_file({f"{MODULE}.weight": weights}, tmp_path / "model/model.safetensors")
    (tmp_path / "model/config.json").write_text(json.dumps({"model_type": "llama"}))
    options = ["--group-size", str(GROUP), "--device", "reference", *["--asymmetric"] * asymmetric]
    quantize(tmp_path / "model", tmp_path / "out", SCHEMES[bits], *options)

    stored = load_file(tmp_path / "out/model.safetensors")
    scales = stored[f"{MODULE}.weight_scale"].repeat_interleave(GROUP, 1)
    zero_points = torch.zeros(ROWS, COLUMNS // GROUP, dtype=torch.int8)
    if asymmetric:
        words = stored[f"{MODULE}.weight_zero_point"]
        zero_points = unpack_from_int32(words, bits, zero_points.shape, packed_dim=0)
        assert torch.equal(words, pack_to_int32(zero_points, bits, packed_dim=0))
    offsets = zero_points.repeat_interleave(GROUP, 1).float()
    levels = ((weights / scales).round() + offsets).clamp(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    assert torch.equal(stored[f"{MODULE}.weight_packed"], pack_to_int32(levels.to(torch.int8), bits))

    restored = load_file(dequantize(tmp_path / "out", tmp_path / "plain") / "model.safetensors")[f"{MODULE}.weight"]
    assert torch.equal(restored, ((levels - offsets) * scales).to(restored.dtype))
    assert (restored - weights).norm() < 2.0 ** (1 - bits) * weights.norm()
