"""GGUF's types against the gguf package and ggml."""

import dataclasses
import os
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch

import clquant
from bench.ggml import TYPES, Ggml

RANDOM = np.random.default_rng(0)
VALUES = (0.03 * RANDOM.standard_t(8, (32, 1024))).astype(np.float32)
IMPORTANCES = RANDOM.lognormal(size=1024).astype(np.float32)


@pytest.fixture(scope="module")
def ggml():
    library = Path(os.environ["CLQUANT_CACHE"]) / "ggml/lib/libggml-base.so"
    if not library.exists():
        pytest.skip("ggml comes from conda-forge, which needs micromamba")
    return Ggml(library)


def assert_same_bits(actual, expected):
    """NaNs may differ in their sign and payload."""
    np.testing.assert_array_equal(*(np.where(np.isnan(x), np.nan, x).view(np.uint32) for x in (actual, expected)))


@pytest.mark.parametrize("scheme", TYPES)
def test_the_gguf_package_decodes_to_our_bits(scheme):
    kind = gguf.GGMLQuantizationType(TYPES[scheme].id)
    assert kind.name == scheme.upper().removeprefix("GGUF-")
    ours = clquant.quantize(VALUES, scheme, device="reference")
    noise = dataclasses.replace(ours, codes=np.random.default_rng(1).integers(0, 256, ours.codes.shape, np.uint8))
    for blocks in (ours, noise):
        with np.errstate(all="ignore"):
            assert_same_bits(blocks.dequantize(), gguf.quants.dequantize(blocks.codes, kind))


@pytest.mark.parametrize("importances", [None, IMPORTANCES], ids=["plain", "weighted"])
@pytest.mark.parametrize("scheme", TYPES)
def test_we_decode_ggml_and_lose_less(ggml, scheme, importances):
    ours = clquant.quantize(VALUES, scheme, importances=importances, device="reference")
    theirs = dataclasses.replace(ours, codes=ggml.quantize(VALUES, scheme, importances))
    assert_same_bits(theirs.dequantize(), ggml.dequantize(theirs.codes, scheme))
    errors = [np.average(np.square(q.dequantize() - VALUES).mean(0), weights=importances) for q in (ours, theirs)]
    assert errors[0] < errors[1]


def test_importances_may_be_any_kind_of_array():
    whole = np.arange(1024) % 9
    kinds = (whole.astype(np.float32), whole, whole.tolist(), torch.tensor(whole, dtype=torch.bfloat16))
    results = {clquant.quantize(VALUES, "Q4_0", importances=each, device="reference").codes.tobytes() for each in kinds}
    assert len(results) == 1
    with pytest.raises(ValueError, match="one axis"):
        clquant.quantize(VALUES, "Q4_0", importances=whole.reshape(2, -1), device="reference")
