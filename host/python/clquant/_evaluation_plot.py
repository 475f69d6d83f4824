"""An evaluation as a picture: what each model loses, against its size."""

import math
import os
from html import escape
from pathlib import Path

from clquant._errors import FileError, OutputExistsError
from clquant._evaluate import Evaluation, Score
from clquant._native import FilePath, lib

_WIDTH, _HEIGHT = 560, 360
_LEFT, _TOP, _BOTTOM = 80, 30, 60
_LEGEND_LINE, _CHARACTER_WIDTH = 18, 7.5
_LEAST_LOSS = 1e-9


def check(path: FilePath, force: bool) -> None:
    target = Path(path)
    if target.is_dir() or (target.is_file() and not force):
        cause = "it is a folder" if target.is_dir() else "it already exists; use --force to replace it"
        raise OutputExistsError(f"{path}: {cause}", lib.CLQ_OUTPUT_EXISTS)
    if not os.access(target.parent, os.W_OK):
        raise FileError(f"{path}: cannot create: its folder is missing or read-only", lib.CLQ_IO_ERROR)


def _loss(score: Score) -> float:
    return max(score.kl_divergence if score.kl_divergence is not None else 1 - (score.cosine or 0), _LEAST_LOSS)


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    printable = "".join(character if character.isprintable() else "?" for character in words)
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(printable)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<line x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}" stroke="{colour}"/>'


def _draw(evaluation: Evaluation) -> str:
    scores = evaluation.quantized
    bits, losses = [score.bits_per_weight for score in scores], [math.log10(_loss(score)) for score in scores]
    left, right = math.floor(min(bits) - 0.25), math.ceil(max(bits) + 0.25)
    low, high = math.floor(min(losses) - 0.05), math.ceil(max(losses) + 0.05)

    def x_of(value: float) -> float:
        return _LEFT + _WIDTH * (value - left) / (right - left)

    def y_of(loss: float) -> float:
        return _TOP + _HEIGHT * (high - max(math.log10(max(loss, _LEAST_LOSS)), low)) / (high - low)

    parts = []
    for tick in range(left, right + 1, math.ceil((right - left) / 12)):
        parts.append(_line(x_of(tick), _TOP, x_of(tick), _TOP + _HEIGHT, "#ddd"))
        parts.append(_text(x_of(tick), _TOP + _HEIGHT + 18, str(tick), 'text-anchor="middle"'))
    steps = (1, 2, 5) if high - low <= 3 else (1,)
    for value in (step * 10.0**power for power in range(low, high + 1) for step in steps if power < high or step == 1):
        parts.append(_line(_LEFT, y_of(value), _LEFT + _WIDTH, y_of(value), "#ddd"))
        parts.append(_text(_LEFT - 6, y_of(value) + 4, f"{value:g}", 'text-anchor="end"'))
    measure = "1 − cosine of the embeddings" if evaluation.kind == "encoder" else "KL divergence from the original"
    parts.append(_text(_LEFT, _TOP - 12, f"{measure} (lower is better)", 'font-weight="bold"'))
    parts.append(_text(_LEFT + _WIDTH / 2, _TOP + _HEIGHT + 40, "bits a weight", 'text-anchor="middle"'))
    for number, score in enumerate(scores, 1):
        x, loss, error = x_of(score.bits_per_weight), _loss(score), score.kl_error or 0
        parts.append(_line(x, y_of(loss - error), x, y_of(loss + error), "#1f5fa8"))
        parts.append(f'<circle cx="{x:.1f}" cy="{y_of(loss):.1f}" r="4" fill="#1f5fa8"/>')
        parts.append(_text(x + 7, y_of(loss) + 4, str(number)))
        parts.append(_text(_LEFT + _WIDTH + 20, _TOP + _LEGEND_LINE * number, f"{number}. {score.path}"))
    width = _LEFT + _WIDTH + 60 + _CHARACTER_WIDTH * max(len(score.path) for score in scores)
    height = _TOP + _BOTTOM + max(_HEIGHT, _LEGEND_LINE * len(scores))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" font-family="sans-serif" '
        'font-size="13">\n<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def save(evaluation: Evaluation, path: FilePath, force: bool) -> None:
    check(path, force)
    is_stream = Path(path).exists() and not Path(path).is_file()
    written = Path(path if is_stream else f"{path}.{os.getpid()}.partial")
    try:
        written.write_text(_draw(evaluation), "utf-8")
        if not is_stream:
            written.replace(path)
    except OSError as error:
        if not is_stream:
            written.unlink(missing_ok=True)
        raise FileError(f"{path}: cannot write: {error.strerror}", lib.CLQ_IO_ERROR) from None
