import functools

import checkpoint_tools
import pytest


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """The folder of a tiny model, by its architecture."""
    return functools.cache(lambda name: checkpoint_tools.save_model(name, tmp_path_factory.mktemp(name)))
