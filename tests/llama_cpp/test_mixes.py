"""Mixes, flags, splits and importances, beside llama-quantize and the gguf package."""

import json
import re

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file
from tiny_models import clquant, decoded, last_logits, planned_types, quantize, tensors_of
from tiny_tokenizers import TEXT

from bench.llama_cpp import llama

MIXES = ["Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "IQ4_XS", "IQ4_NL", "Q4_0", "Q4_1", "Q4_K_S", "Q4_K_M", "Q5_0", "Q5_1"]
MIXES += ["Q5_K_S", "Q5_K_M", "Q6_K", "Q8_0", "MXFP4_MOE", "F16", "BF16", "F32"]
ALL_TYPES = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "iq4_nl", "iq4_xs", "mxfp4", "nvfp4"]
ALL_TYPES += [f"q{bits}_k" for bits in range(2, 7)]


def their_types(source, mix, *options):
    printed = llama("quantize", "--dry-run", *options, source, mix)
    rows = re.findall(r"\] (\S+) +- \[.*?type = +(\w+), size = [^(\n]*(?:\((\w+)\))?\n", printed)
    return {name: (new or old).upper() for name, old, new in rows}


def measure_importances(source, output, *options):
    text = source.with_suffix(".txt")
    text.write_text(TEXT * 3)
    llama("imatrix", "-m", source, "-f", text, "-o", output, "-c", 64, "--chunks", 2, "--no-ppl", "-t", 1, *options)
    return output


@pytest.mark.parametrize("name", ["deep", "uneven", "eight-experts", pytest.param("gpt2", marks=pytest.mark.thorough)])
def test_each_mix_gives_the_types_of_llama_quantize(name, folder_of, tmp_path):
    source = quantize(folder_of(name), tmp_path / "f16.gguf", "F16")
    expected = [their_types(source, mix) for mix in MIXES]
    for model in (source, folder_of(name)):
        for mix, ours, theirs in zip(MIXES, planned_types(model, MIXES), expected, strict=True):
            assert ours == theirs, mix


def test_flags_give_the_types_of_llama_quantize(folder_of, tmp_path):
    source = quantize(folder_of("deep"), tmp_path / "f16.gguf", "F16")
    imatrix = ["--imatrix", measure_importances(source, tmp_path / "imatrix.gguf")]
    for mix, options in [
        ("Q4_K_M", ["--pure"]),
        ("Q4_K_M", ["--leave-output-tensor", "--token-embedding-type", "q8_0"]),
        ("Q3_K", ["--output-tensor-type", "f16"]),
        ("Q4_0", ["--tensor-type", r"blk\.1[0-3]\.ffn_up=q6_k", "--tensor-type", "ffn_up|attn_k=iq4_xs"]),
        ("Q4_0", imatrix),
        ("Q5_0", imatrix),
        ("IQ4_XS", imatrix),
    ]:
        assert planned_types(source, [mix], *options) == [their_types(source, mix, *options)], options


@pytest.mark.thorough
def test_each_mix_has_the_size_and_keys_of_llama_quantize_and_runs(folder_of, tmp_path):
    source = quantize(folder_of("eight-experts"), tmp_path / "source.gguf", "F16")
    clquant("quantize", source, "-o", tmp_path / "m.gguf", "--scheme", ",".join([*MIXES, "NVFP4"]))
    floats = {name: decoded(tensor) for name, tensor in tensors_of(source).items()}
    for mix in [*MIXES, "NVFP4"]:
        ours, theirs = tmp_path / f"m-{mix}.gguf", tmp_path / "theirs.gguf"
        assert np.isfinite(last_logits(ours, "The fox")[1]).all()
        errors = [sum(((decoded(t) - floats[name]) ** 2).sum() for name, t in tensors_of(ours).items())]
        assert errors[0] < 0.15 * sum((values**2).sum() for values in floats.values() if values.ndim > 1), mix
        if mix != "NVFP4":  # llama-quantize has no such mix
            llama("quantize", source, theirs, mix, 1)
            assert ours.stat().st_size == theirs.stat().st_size, mix
            keys = [{k: field.contents() for k, field in gguf.GGUFReader(f).fields.items()} for f in (ours, theirs)]
            assert keys[0] == keys[1], mix


@pytest.mark.parametrize(
    "types", [["q4_k", "q6_k", "q8_0"], pytest.param(None, marks=pytest.mark.thorough)], ids=["some", "all"]
)
def test_a_file_of_llama_quantize_is_decoded_to_the_bits_of_the_gguf_package(types, folder_of, tmp_path):
    types = types or ALL_TYPES
    modules = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    names = [f"blk.{layer}.{module}" for layer in range(2) for module in modules]
    options = [word for name, kind in zip(names, types, strict=False) for word in ("--tensor-type", f"{name}={kind}")]
    theirs = tmp_path / "theirs.gguf"
    llama("quantize", *options, quantize(folder_of("wide"), tmp_path / "f16.gguf", "F16"), theirs, "Q8_0", 1)
    stored = tensors_of(theirs)
    assert {tensor.tensor_type.name for tensor in stored.values()} >= {kind.upper() for kind in types}
    clquant("dequantize", theirs, "-o", tmp_path / "f32.gguf", "--dtype", "f32", "--device", "reference")
    for name, tensor in tensors_of(tmp_path / "f32.gguf").items():
        assert tensor.data.tobytes() == decoded(stored[name]).tobytes(), name
    clquant("dequantize", theirs, "-o", tmp_path / "back", "--device", "reference")
    halves = decoded(stored["blk.0.attn_q.weight"]).reshape(8, 16, 2, 256).swapaxes(1, 2)
    back = load_file(tmp_path / "back/model.safetensors")
    assert back["model.layers.0.self_attn.q_proj.weight"].tobytes() == halves.tobytes()


def test_llama_cpp_and_clquant_read_each_others_splits(folder_of, tmp_path):
    whole = quantize(folder_of("llama3"), tmp_path / "whole.gguf", "F32")
    quantize(folder_of("llama3"), tmp_path / "ours.gguf", "F32", "--split-max-size", "150K")
    parts = sorted(tmp_path.glob("ours-*.gguf"))
    assert len(parts) > 2 and all(part.stat().st_size <= 150_000 for part in parts)
    assert np.array_equal(last_logits(parts[0], "The fox")[1], last_logits(whole, "The fox")[1])
    llama("gguf-split", "--split-max-tensors", 8, "--no-tensor-first-split", whole, tmp_path / "theirs")
    first = next(tmp_path.glob("theirs-00001-*.gguf"))
    assert quantize(first, tmp_path / "joined.gguf", "COPY").read_bytes() == whole.read_bytes()
    quantize(first, tmp_path / "kept.gguf", "F16", "--keep-split")
    kept, theirs = (
        [list(tensors_of(p)) for p in sorted(tmp_path.glob(f"{stem}-*.gguf"))] for stem in ("kept", "theirs")
    )
    assert kept == theirs


def test_both_formats_of_llama_imatrix_give_the_same_file(folder_of, tmp_path):
    source = quantize(folder_of("qwen3moe"), tmp_path / "f16.gguf", "F16")
    newer = measure_importances(source, tmp_path / "imatrix.gguf")
    legacy = measure_importances(source, tmp_path / "imatrix.dat", "--output-format", "dat")
    sums = tensors_of(newer)
    errors = []
    for index, options in enumerate([[], ["--imatrix", newer], ["--imatrix", legacy]]):
        output = tensors_of(quantize(source, tmp_path / f"{index}.gguf", "Q4_0", "--device", "reference", *options))
        name = "blk.1.ffn_down_exps.weight"
        squares = (decoded(output[name]) - decoded(tensors_of(source)[name])) ** 2
        errors.append((squares * sums[f"{name}.in_sum2"].data[:, None]).sum((1, 2)))
    assert (errors[1] < errors[0]).all()
    np.testing.assert_allclose(errors[2], errors[1], rtol=1e-3)


def test_a_lattice_type_is_copied_or_refused_by_name(folder_of, tmp_path):
    lattice = tmp_path / "lattice.gguf"
    source = quantize(folder_of("wide"), tmp_path / "f16.gguf", "F16")
    llama("quantize", "--tensor-type", "blk.0.ffn_up=tq2_0", source, lattice, "Q8_0", 1)
    copy = tensors_of(quantize(lattice, tmp_path / "copy.gguf", "F16", "--ignore", "blk.0.ffn_up"))
    assert copy["blk.0.ffn_up.weight"].data.tobytes() == tensors_of(lattice)["blk.0.ffn_up.weight"].data.tobytes()
    with pytest.raises(RuntimeError, match=r"'blk\.0\.ffn_up\.weight' is TQ2_0"):
        quantize(lattice, tmp_path / "refused.gguf", "F16")
    assert not json.loads(clquant("check", lattice, "--json"))["findings"]
