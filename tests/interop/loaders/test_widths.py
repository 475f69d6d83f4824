"""Integers of 2 to 8 bits. Before 0.18, compressed-tensors pads each word, and so reads only 2, 4 and 8 bits."""

import json

import pytest
import torch
from checkpoint_tools import IS_NEWEST, clquant, load, quantize
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32
from safetensors.torch import load_file, save_file
from test_checkpoints import check_round_trip

from clquant import InputError, check_checkpoint, dequantize_checkpoint

pytestmark = pytest.mark.usefixtures("on_the_reference")

WHOLE_WORDS = "int2 --layer-scheme down_proj=int8-group --layer-scheme o_proj=int8 --layer-scheme layers.0.mlp=int4"
STREAMS = "int3 --layer-scheme down_proj=int5 --layer-scheme o_proj=int6 --layer-scheme layers.0.mlp=int7"


@pytest.mark.parametrize("zero_points", ["", "--asymmetric"])
def test_codes_that_fill_whole_words(original, tmp_path, zero_points):
    check_round_trip("llama", original("llama"), tmp_path, *f"{WHOLE_WORDS} {zero_points}".split())


@pytest.mark.skipif(not IS_NEWEST, reason="the next test has the older release")
@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("llama", STREAMS),
        ("llama", STREAMS + " --asymmetric --group-size 32"),
        ("mixtral", "int6 --layer-scheme experts=int3 --embeddings int8-group"),
    ],
)
def test_codes_that_cross_words(original, tmp_path, architecture, options):
    check_round_trip(architecture, original(architecture), tmp_path, *options.split())


@pytest.mark.skipif(IS_NEWEST, reason="only the older release pads")
@pytest.mark.parametrize("scheme", ["int3", "int5", "int6", "int7"])
def test_an_older_release_fails_aloud_after_a_warning(original, tmp_path, scheme):
    assert "0.18 or later" in clquant("quantize", original("llama"), "-o", tmp_path / "out", "-s", scheme).stderr
    with pytest.raises(RuntimeError, match="size mismatch"):
        load("llama", tmp_path / "out")


@pytest.mark.skipif(IS_NEWEST, reason="only the older release pads")
def test_padded_words_are_not_taken_for_a_stream(original, tmp_path):
    quantize(original("llama"), tmp_path / "out", "int3")
    name = "model.layers.0.self_attn.o_proj.weight_packed"
    shard = (
        tmp_path / "out" / json.loads((tmp_path / "out/model.safetensors.index.json").read_text())["weight_map"][name]
    )
    tensors = {key: value.clone() for key, value in load_file(shard).items()}
    save_file(tensors | {name: pack_to_int32(torch.ones(256, 256, dtype=torch.int8), 3)}, shard)
    errors = [finding.rule for finding in check_checkpoint(tmp_path / "out").findings if finding.severity == "error"]
    assert "padded-words" in errors
    with pytest.raises(InputError, match="o_proj"):
        dequantize_checkpoint(tmp_path / "out", tmp_path / "plain")
