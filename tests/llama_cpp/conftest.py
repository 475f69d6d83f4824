import functools

import pytest
import tiny_models


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: runs only with ./dev llama-cpp --all")


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """The folder of a tiny model, by its name in tiny_models.MODELS."""
    return functools.cache(lambda name: tiny_models.save(name, tmp_path_factory.mktemp(name)))
