import pytest
import stand_ins
import torch


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """torch's threads spin while they wait, which makes small models crawl on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """A folder of small inputs. Tests only read it."""
    return stand_ins.prepare(tmp_path_factory.mktemp("inputs"))
