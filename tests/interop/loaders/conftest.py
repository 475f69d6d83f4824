import functools

import checkpoint_tools
import pytest
import torch


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """The folder of a tiny model, by its architecture."""
    return functools.cache(lambda name: checkpoint_tools.save_model(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(autouse=True)
def without_compiling():
    """compressed-tensors compiles some of its functions, which takes longer than all these tests."""
    with torch.compiler.set_stance("force_eager"):
        yield


@pytest.fixture
def on_the_reference(monkeypatch):
    """It gives the same bytes as any device, and compiles no kernels."""
    monkeypatch.setattr(checkpoint_tools, "DEVICE_OPTION", ["--device", "reference"])
