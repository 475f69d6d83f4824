"""Files as NumPy and safetensors write and read them."""

import json
import os
import subprocess

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file
from safetensors.torch import save_file


def clquant(*arguments):
    command = [f"{os.environ['CLQUANT_NATIVE_DIR']}/clquant", *map(str, arguments), "--device", "reference"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8", ml_dtypes.bfloat16])
@pytest.mark.parametrize(("order", "version"), [("C", (1, 0)), ("F", (2, 0)), ("F", (3, 0))])
def test_every_kind_of_npy_is_read(tmp_path, dtype, order, version):
    values = np.random.default_rng(0).normal(size=(3, 5, 7)).astype(dtype, order=order)
    with open(tmp_path / "in.npy", "wb") as file:
        np.lib.format.write_array(file, values, version)

    result = clquant("cast", tmp_path / "in.npy", "-s", "int8", "--raw", "-o", tmp_path / "raw")

    is_double = values.itemsize == 8
    native = np.float32 if is_double else values.dtype.newbyteorder("=")
    assert (tmp_path / "raw/input.bin").read_bytes() == values.astype(native).tobytes("C")
    assert ("rounded to F32" in result.stderr) == is_double


@pytest.mark.parametrize("shape", [(), (40,), (2, 3, 40)])
def test_numpy_reads_the_output_and_agrees_on_the_error(tmp_path, shape):
    values = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    np.save(tmp_path / "in.npy", values)
    quantized = tmp_path / "q.safetensors"

    cast = clquant("cast", tmp_path / "in.npy", "-s", "uint8", "--scale-dtype", "f16", "-o", quantized, "--json")
    clquant("dequantize", quantized, "-o", tmp_path / "out.npy")
    compare = clquant("compare", tmp_path / "in.npy", quantized, "--json")

    parts = load_file(quantized)
    expected = (parts["input.codes"] - parts["input.zero_points"]).astype(np.float32) * parts["input.scales"]
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected.reshape(shape), strict=True)
    wide = values.astype(np.float64)
    snr_db = 10 * np.log10(np.sum(wide**2) / np.sum((wide - expected) ** 2))
    assert json.loads(cast.stdout)["snr_db"] == pytest.approx(snr_db)
    assert json.loads(compare.stdout)["snr_db"] == pytest.approx(snr_db)


def test_every_other_dtype_is_copied(tmp_path):
    dtypes = "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 complex64 float8_e4m3fn float8_e5m2 float8_e8m0fnu"
    raw = torch.arange(24, dtype=torch.uint8) % 2
    tensors = {name: raw.clone().view(getattr(torch, name)) for name in dtypes.split()}
    save_file({**tensors, 'é "w"\n': torch.ones(3, dtype=torch.bfloat16)}, tmp_path / "in.safetensors", {"k": "v"})

    clquant("cast", tmp_path / "in.safetensors", "-s", "mxfp4", "-o", tmp_path / "q.safetensors")
    clquant("dequantize", tmp_path / "q.safetensors", "-o", tmp_path / "out.safetensors")

    with safe_open(tmp_path / "out.safetensors", "pt") as file:
        assert file.metadata() == {"format": "pt", "k": "v"}
        assert file.get_tensor('é "w"\n').tolist() == [1, 1, 1]
        for name, tensor in tensors.items():
            assert file.get_tensor(name).dtype == tensor.dtype
            assert torch.equal(file.get_tensor(name).view(torch.uint8), raw)
