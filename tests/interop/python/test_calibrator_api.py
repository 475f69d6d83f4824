import json
import pickle

import numpy as np
import pytest
import torch

import clquant

RAMP = np.linspace(-1, 3, 20001, dtype=np.float32)


def observed(**tensors):
    calibrator = clquant.Calibrator()
    for name, values in tensors.items():
        calibrator.observe(name, values)
    return calibrator


@pytest.mark.filterwarnings("ignore::clquant.QuantizationWarning")
def test_known_ranges():
    calibrator = observed(ramp=RAMP, stray=np.append(np.arange(100000) / 100000, 1000))
    row = calibrator.compute(asymmetric=True)["ramp"]
    assert (row.scale, row.zero_point, row.min, row.max, row.count) == (np.float32(4 / 255), 64, -1, 3, 20001)
    assert calibrator.compute(bits=4)["ramp"].scale == np.float32(3 / 7)
    assert calibrator.compute("percentile", percentile=75)["ramp"].high == pytest.approx(2, abs=0.002)
    assert calibrator.compute("kl", max_clipped=0)["stray"].high == 1000
    with pytest.warns(clquant.QuantizationWarning, match="stray") as caught:
        table = calibrator.compute(methods={"str*": "entropy"})
    assert caught[0].filename == __file__
    assert {name: (row.method, row.high) for name, row in table.items()} == {"ramp": ("minmax", 3), "stray": ("kl", 1)}


def test_histogram_of_a_strided_bf16_tensor():
    x = torch.randn(4, 8, 16, generator=torch.Generator().manual_seed(0)).bfloat16().permute(2, 0, 1)[::2]
    histogram, values = observed(**{"ä": x}).histogram("ä"), x.double().numpy()
    for side, magnitudes in ((histogram.positive, values[values > 0]), (histogram.negative, -values[values < 0])):
        np.testing.assert_array_equal(side, np.bincount((magnitudes // histogram.width).astype(int), minlength=4096))


def test_merging_saving_and_reading_files_give_the_same_state(tmp_path):
    whole, merged, from_files = observed(input=RAMP), observed(input=RAMP[:7]), clquant.Calibrator()
    observed(input=RAMP[7:]).save(tmp_path / "state")
    merged.merge(pickle.loads(pickle.dumps(clquant.Calibrator.load(tmp_path / "state", device="reference"))))
    np.save(tmp_path / "sample.npy", RAMP)
    from_files.observe_files(tmp_path / "sample.npy")
    assert pickle.dumps(merged) == pickle.dumps(whole) == pickle.dumps(from_files)
    assert merged.names() == ["input"]


def test_tables_as_files(tmp_path):
    calibrator, path = observed(x=RAMP), tmp_path / "table"
    table = calibrator.compute()
    table.save(path)
    assert json.loads(path.read_text())["tensors"]["x"]["high"] == 3
    assert clquant.Calibration.load(path) == table
    with pytest.raises(FileExistsError, match="table"):
        table.save(path, "tensorrt")
    table.save(path, "tensorrt", force=True)
    assert path.read_text().splitlines()[1] == "x: 3cc18306"
    with pytest.raises(OSError, match="missing"):
        clquant.Calibration.load(tmp_path / "missing")
    calibrator.plot(tmp_path / "plot.svg")
    assert "<svg" in (tmp_path / "plot.svg").read_text()


def test_a_table_can_be_pickled_and_idle_options_get_a_warning():
    calibrator = clquant.Calibrator()
    calibrator.observe("x", np.linspace(-1, 3, 20000))
    with pytest.warns(clquant.QuantizationWarning, match="percentile has no effect") as caught:
        table = calibrator.compute(percentile=99)
    assert len(caught) == 1
    restored = pickle.loads(pickle.dumps(table))
    assert restored == table
    assert restored["x"].high == 3
