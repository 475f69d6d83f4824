"""Every kind of data, and the data that must be refused. The tokenizer makes the token N of the word wN."""

import gzip
import json
import random

import numpy as np
import pytest
import tiny_models
import torch
from safetensors.torch import save_file
from tiny_models import TOKENS, calibrate, words

import clquant
from clquant._context import context_for
from clquant._forward import data
from clquant._forward.network import Network
from clquant._job import open_source

ROWS = TOKENS[:4, :15].tolist()
FRAMED = [[1, *row] for row in ROWS]
TEXT = "\n".join(map(words, ROWS)) + "\n"


@pytest.fixture
def read(saved):
    def samples(given, architecture="llama", purpose="calibration", **amount):
        with open_source(context_for("auto"), saved(architecture)[1]) as source, torch.no_grad():
            found = data.read(data.Settings(given, **amount), Network(source), source, purpose, 1024, lambda *_: None)
        return [row["input_ids"].tolist() for row in found.rows]

    return samples


def written(path, contents):
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("text.txt", TEXT),
        ("windows.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("notepad.txt", TEXT.encode("utf-16")),
        ("text.txt.gz", gzip.compress(TEXT.encode())),
        ("records.jsonl", lines({"text": words(row), "url": "x"} for row in ROWS)),
        (
            "gaps.jsonl",
            ("\n" + lines([{"text": " "}])).join(lines([{"text": words(row)}]) for row in ROWS).encode("utf-8-sig"),
        ),
        ("records.json.gz", gzip.compress(lines({"text": words(row)} for row in ROWS).encode())),
        ("list.json", json.dumps([words(row) for row in ROWS], indent=2)),
        ("ids.jsonl", lines({"input_ids": row} for row in FRAMED)),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_files_as_people_save_them(name, contents, read, tmp_path):
    assert read(written(tmp_path / name, contents), samples=4, sample_length=16) == FRAMED


def test_a_folder(read, tmp_path):
    (tmp_path / "more").mkdir()
    for name, row in zip(["a.txt", "b.md", "more/c", "more/d.txt"], ROWS, strict=True):
        written(tmp_path / name, words(row))
    written(tmp_path / ".DS_Store", b"\0\1")
    assert read(tmp_path, sample_length=16) == FRAMED


def test_windows_are_spread_over_a_long_text(read, tmp_path):
    text = " ".join(words([token] * 2000) for token in (10, 20, 30, 40))
    assert read(written(tmp_path / "long.txt", text), samples=4, sample_length=16) == [
        [1] + [token] * 15 for token in (10, 20, 30, 40)
    ]


def test_chats_go_through_the_template(read, tmp_path):
    chats = [
        [{"role": "user", "content": words(row[:7])}, {"role": "assistant", "content": words(row[7:])}] for row in ROWS
    ]
    expected = [[3, *row[:7], 3, *row[7:]] for row in ROWS]
    assert read(written(tmp_path / "chats.jsonl", lines({"messages": chat} for chat in chats))) == expected
    assert read(chats) == expected


def test_parquet(read, tmp_path):
    parquet, pyarrow = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
    table = pyarrow.table({"id": list(range(8)), "text": [text for row in ROWS for text in (words(row), "w9")]})
    parquet.write_table(table, tmp_path / "train.parquet", row_group_size=3)
    written(tmp_path / "README.md", "About this data set")
    assert read(tmp_path, samples=4) == FRAMED


def test_token_ids_lose_their_padding(read, tmp_path):
    padded = torch.tensor([[0, 0, *ROWS[0]], [*ROWS[1], 0, 0], [0] * 17, [9, 0, *ROWS[2]]])
    np.save(tmp_path / "ids.npy", padded.numpy().astype(np.uint16))
    assert read(tmp_path / "ids.npy") == [ROWS[0], ROWS[1], [9, 0, *ROWS[2]]]
    mask = (torch.arange(32) < torch.tensor([[20], [32]])).long()
    save_file({"input_ids": TOKENS[:2].clone(), "attention_mask": mask}, tmp_path / "ids.safetensors")
    assert read(tmp_path / "ids.safetensors") == [TOKENS[0, :20].tolist(), TOKENS[1].tolist()]
    assert read(TOKENS[:4, :15].flatten(), sample_length=15) == ROWS


def test_self_follows_the_model_and_the_seed(read, saved):
    rows = read("self", samples=40, sample_length=24)
    assert rows == read("self", samples=40, sample_length=24, seed=0)
    assert rows != read("self", samples=40, sample_length=24, seed=1)
    assert rows != read("self", purpose="evaluation", samples=40, sample_length=24)
    tokens = torch.tensor(rows)
    assert tokens.shape == (40, 24) and (tokens[:, 0] == 1).all() and (tokens[:, 1] > 2).all()
    # At temperature 1, the mean surprise of what was drawn is the mean entropy.
    logs = saved("llama")[0](tokens).logits[:, 1:-1].log_softmax(-1)
    entropy = -(logs.exp() * logs).sum(-1).mean()
    assert float(-logs.gather(2, tokens[:, 2:, None]).mean()) == pytest.approx(float(entropy), abs=0.08)
    assert -logs.mean() > entropy + 0.3


def test_self_for_an_encoder_says_what_it_does(read):
    with pytest.warns(clquant.QuantizationWarning, match="cannot write text"):
        assert len(read("self", "bert", samples=3)) == 3


def test_fewer_samples_than_asked_for_get_a_warning(read, tmp_path):
    with pytest.warns(clquant.QuantizationWarning, match="only 4 of the 9 samples"):
        read(written(tmp_path / "text.txt", TEXT), samples=9, sample_length=16)


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("empty.txt", "", "is empty"),
        ("blank.txt", " \n\n", "is empty"),
        ("short.txt", "w5 w6 w7", "too short: 4 tokens"),
        ("noise.txt", random.Random(0).randbytes(5000), "binary data"),
        ("late.txt", TEXT.encode() * 5000 + b"\0", "binary data"),
        ("cut.txt.gz", gzip.compress(TEXT.encode())[:-9], "not a whole gzip file"),
        ("empty.jsonl", "", "is empty"),
        ("broken.jsonl", '{"text": "w5"}\n\n{"text": \n', "line 3: it is not JSON"),
        ("columns.jsonl", '{"prompt": "w5", "answer": "w6"}', "needs 'text', .* it has prompt, answer"),
        ("number.jsonl", '{"text": 5}', "line 1: its 'text' is not a string"),
        ("chat.jsonl", '{"messages": ["w5"]}', "each with a 'role'"),
        ("empty.npy", "", "is empty"),
        ("text.npy", TEXT, "not a .npy file"),
        ("text.safetensors", TEXT, "not a .safetensors file"),
        ("floats.npy", np.ones((4, 32)), "token ids are integers"),
        ("large.npy", np.full((4, 32), 128), "128 is not in the model's vocabulary"),
        ("padding.npy", np.zeros((4, 32), int), "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_bad_data_is_refused_before_any_work(name, contents, cause, saved, tmp_path):
    np.save(tmp_path / name, contents) if isinstance(contents, np.ndarray) else written(tmp_path / name, contents)
    with pytest.raises(clquant.InputError, match=f"{name}.*{cause}"):
        calibrate(saved("llama")[1], tmp_path / "out", calibration=tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("architecture", "options", "cause"),
    [
        ("llama", {"calibration": "missing.txt"}, "missing.txt: cannot read: No such file"),
        ("llama", {"sample_length": 65}, "the model takes 64 tokens"),
        ("llama", {"samples": 0}, "number of samples must be"),
        ("llama", {"seed": 1}, "a seed is only for"),
        ("llama", {"calibration": TOKENS[0], "sample_length": 33}, "too short: 32 tokens, but one sample needs 33"),
        ("vit", {"calibration": "self", "include": "vit"}, "takes no text; give its 'pixel_values'"),
        ("vit", {"calibration": torch.ones(4, 5, 16, 16), "include": "vit"}, "fails on the calibration data"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(architecture, options, cause, saved, tmp_path):
    with pytest.raises(clquant.Error, match=cause):
        calibrate(saved(architecture)[1], tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_a_model_without_a_tokenizer_needs_no_text(tmp_path):
    tiny_models.make("llama").save_pretrained(tmp_path / "model")
    with pytest.raises(clquant.InputError, match="has no tokenizer"):
        calibrate(tmp_path / "model", tmp_path / "out", calibration=[TEXT])
    assert calibrate(tmp_path / "model", tmp_path / "out", calibration="self", samples=16, sample_length=20).stages
