import functools

import pytest
import tiny_models
import torch

from clquant._forward import calibration
from clquant._rounding import Moments


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A tiny model and its folder, by its architecture."""

    def make(name):
        model = tiny_models.make(name)
        return model, tiny_models.save(model, tmp_path_factory.mktemp(name))

    return functools.cache(make)


@pytest.fixture(autouse=True)
def as_a_large_job(monkeypatch):
    """Several batches, with every activation in the swap file."""
    monkeypatch.setitem(calibration.BATCH_TOKENS, "cpu", 256)
    monkeypatch.setattr(calibration, "_RESIDENT_BYTES_ON_CPU", 0)
    with torch.compiler.set_stance("force_eager"):
        yield


@pytest.fixture
def given_to_moments(monkeypatch):
    """For each Moments in turn, the batches that it was given."""
    given, add = {}, Moments.add

    def spy(moments, **batch):
        given.setdefault(moments, []).append({name: values.clone() for name, values in batch.items()})
        add(moments, **batch)

    monkeypatch.setattr(Moments, "add", spy)
    return given
