"""Calibrated rounding against a float64 NumPy version that takes the other road: GPTQ's factor of the inverse."""

import ml_dtypes
import numpy as np
import pytest

import clquant

INPUTS, ROWS, TOKENS = 160, (24, 21), 700
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
E4M3 = np.arange(127, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(float)
SIGNED = np.array([1000, 1120, 1090, 1060, 1030, 975, 950, 925, 900, 875, 850, 820, 790, 760, 730, 700]) / 1000
FORMATS = [
    ("int4", {"group_size": 32}),
    ("int4", {"group_size": 64, "scale_dtype": "bf16", "biased_codes": True}),
    ("int4", {"group_size": 32, "asymmetric": True, "scale_dtype": "f16"}),
    ("int3", {"group_size": 32}),
    ("int8-group", {"group_size": 64, "asymmetric": True}),
    ("nvfp4", {"global_scale": 500.0}),
    ("mxfp4", {}),
    ("mxfp8", {}),
    ("fp8", {}),
    ("fp8-block", {}),
    ("int8", {"scale_dtype": "bf16"}),
    ("uint8", {}),
]


class Stage:
    def __init__(self):
        random = np.random.default_rng(7)
        mixing = random.normal(size=(INPUTS, INPUTS)) * np.geomspace(1, 0.03, INPUTS)[:, None]
        mixing *= random.lognormal(0, 0.5, INPUTS)
        self.original, self.held_out = (random.normal(size=(2, TOKENS, INPUTS)) @ mixing).astype("f")
        self.x = (self.original * 0.97 + random.normal(0, 0.1, self.original.shape)).astype("f")
        self.w = random.normal(0, 0.5, (sum(ROWS), INPUTS)).astype("f")
        self.drift = random.normal(0, 1, (TOKENS, sum(ROWS))).astype("f")
        self.omega = random.uniform(0.5, 2, TOKENS).astype("f")
        self.miss = (self.original - self.x).astype(float) @ self.w.T + self.drift

    def batch(self, form):
        return {
            "plain": {},
            "inputs": {"original_inputs": self.original, "misses": self.drift},
            "misses": {"misses": self.miss},
            "targets": {"targets": self.miss + self.x.astype(float) @ self.w.T},
        }[form] | {"inputs": self.x, "token_weights": self.omega}

    def moments(self, form="inputs", device="cpu", batch=TOKENS):
        moments = clquant.Moments(INPUTS, [sum(ROWS)], device=device)
        for first in range(0, TOKENS, batch):
            moments.add(**{name: array[first : first + batch] for name, array in self.batch(form).items()})
        return moments

    def corrected(self, share=0.5, prior=0):
        weighted = self.x * self.omega[:, None].astype(float) ** 2
        hessian = weighted.T @ self.x + prior
        hessian += np.eye(INPUTS) * 0.01 * np.diag(hessian).mean()
        return self.w + share * self.miss.T @ weighted @ np.linalg.inv(hessian), hessian


STAGE = Stage()


def nearest(levels, x):
    return levels[np.abs(x[..., None] - levels).argmin(-1)]


def candidates(scheme, group):
    """The levels, and the scales as [candidates, rows]."""
    extreme = np.take_along_axis(group, np.abs(group).argmax(1)[:, None], 1)[:, 0]
    if scheme == "int4":
        return np.arange(-8.0, 8), -extreme / 8 * SIGNED[:, None]
    levels = np.concatenate([-E2M1, E2M1])
    if scheme == "mxfp4":
        return levels, 2 ** (np.floor(np.log2(np.abs(extreme))) - 2 + np.array([0, 1, -1])[:, None])
    plain = np.abs(np.abs(extreme)[:, None] / 6 * 500 - E4M3).argmin(1)
    return levels, E4M3[np.clip(plain + np.array([0, 1, 2, 3, 4, 5, 6, -1, -2])[:, None], 8, 126)] / 500


def feed_back(w, upper, scales, levels, columns):
    """Rounds these columns of `w` in place, and returns what that costs."""
    cost = 0
    for i in columns:
        rounded = nearest(levels, w[:, i] / scales[:, i]) * scales[:, i]
        error = (w[:, i] - rounded) / upper[i, i]
        w[:, i:] -= np.outer(error, upper[i, i:])
        cost = cost + error**2
    return cost


def expected(w, hessian, scheme, size, keeps_groups=False):
    diagonal = np.diag(hessian)
    key = np.repeat(diagonal.reshape(-1, size).sum(1), size) if keeps_groups else diagonal
    order = np.lexsort((-diagonal, -key))
    place = np.argsort(order)
    upper = np.linalg.cholesky(np.linalg.inv(hessian[np.ix_(order, order)])).T
    work, scales = w[:, order], np.empty_like(w)
    for first in order[::size] // size * size if keeps_groups else range(0, INPUTS, size):
        group, columns = w[:, first : first + size], np.sort(place[first : first + size])
        levels, tried = candidates(scheme, group)
        if keeps_groups:
            costs = [feed_back(work.copy(), upper, np.tile(s[:, None], INPUTS), levels, columns) for s in tried]
        else:
            misses = group - nearest(levels, group / tried[..., None]) * tried[..., None]
            costs = misses**2 @ np.diag(upper)[place[first : first + size]] ** -2
        scales[:, columns] = tried[np.argmin(costs, 0), np.arange(len(w))][:, None]
        if keeps_groups:
            feed_back(work, upper, scales, levels, columns)
    if not keeps_groups:
        feed_back(work, upper, scales, levels, range(INPUTS))
    return work[:, place]


def assert_same_rows(actual, wanted):
    """A value within f32's error of a tie may go the other way, and the rest of its row then follows it."""
    assert np.isclose(actual, wanted, rtol=1e-3, atol=1e-5).all(1).mean() > 0.9


def parts(quantized):
    return [
        np.asarray(part).tobytes()
        for part in (quantized.codes, quantized.scales, quantized.zero_points)
        if part is not None
    ]


@pytest.mark.parametrize("form", ["plain", "inputs", "misses", "targets"])
@pytest.mark.parametrize(
    ("scheme", "size", "keeps_groups"),
    [("int4", 64, False), ("int4", 32, True), ("nvfp4", 16, False), ("nvfp4", 16, True), ("mxfp4", 32, False)],
)
def test_codes_are_numpys(form, scheme, size, keeps_groups):
    hint = {"scheme": scheme, "group_size": size} if keeps_groups else {}
    options = {"global_scale": 500.0} if scheme == "nvfp4" else {}
    rounding = clquant.Rounding(STAGE.moments(form), **hint)
    actual = rounding.quantize(STAGE.w, scheme, group_size=size, **options).dequantize()
    w, hessian = STAGE.corrected(0 if form == "plain" else 0.5)
    assert_same_rows(actual, expected(w, hessian, scheme, size, keeps_groups))


@pytest.mark.parametrize("form", ["inputs", "targets"])
def test_finished_sums_and_a_blend_are_numpys(form):
    batch = STAGE.batch(form)
    weighted = STAGE.x * STAGE.omega[:, None].astype(float) ** 2
    sums = {name: batch[name].T @ weighted for name in ("misses", "targets") if name in batch}
    if form == "inputs":
        sums["input_misses"] = (STAGE.original - STAGE.x).T @ weighted
    moments, others = clquant.Moments(INPUTS, ROWS, device="cpu"), clquant.Moments(INPUTS, device="cpu")
    moments.add_sums(STAGE.x.T @ weighted, TOKENS, **sums)
    np.testing.assert_allclose(moments.importances(), (STAGE.x * weighted).sum(0), rtol=1e-6)
    others.add(STAGE.held_out)
    moments.blend(others, 0.75)
    rounding = clquant.Rounding(moments, correction=1)
    actual = [rounding.quantize(w, "int4", group_size=64, matrix=i) for i, w in enumerate(np.split(STAGE.w, ROWS[:1]))]
    w, hessian = STAGE.corrected(1, 0.75 * STAGE.held_out.T.astype(float) @ STAGE.held_out)
    assert rounding.tokens == TOKENS
    assert_same_rows(np.concatenate([each.dequantize() for each in actual]), expected(w, hessian, "int4", 64))


@pytest.mark.parametrize(("scheme", "options"), FORMATS)
def test_every_format_beats_rounding_to_nearest_on_other_tokens(scheme, options):
    moments = clquant.Moments(INPUTS, device="cpu")
    moments.add(STAGE.original)

    def loss(quantized):
        return (((quantized.dequantize() - STAGE.w) @ STAGE.held_out.T) ** 2).sum()

    plain = clquant.quantize(STAGE.w, scheme, device="cpu", **options)
    assert loss(clquant.Rounding(moments).quantize(STAGE.w, scheme, **options)) < 0.5 * loss(plain)


@pytest.mark.parametrize(("scheme", "options"), FORMATS)
def test_bits_depend_on_neither_device_nor_batches_nor_tiles(scheme, options):
    hint = {"scheme": scheme, "group_size": options.get("group_size")}
    wanted = parts(clquant.Rounding(STAGE.moments(device="reference"), **hint).quantize(STAGE.w, scheme, **options))
    rounding = clquant.Rounding(STAGE.moments(batch=97), **hint)
    step = 128 if scheme == "fp8-block" else 19
    tiles = [
        parts(rounding.quantize(STAGE.w[first : first + step], scheme, first_row=first, **options))
        for first in range(0, len(STAGE.w), step)
    ]
    assert [b"".join(part) for part in zip(*tiles, strict=True)] == wanted


def test_positive_scales_can_be_asked_for():
    moments = STAGE.moments()
    assert (clquant.Rounding(moments).quantize(STAGE.w, "int4").scales < 0).any()
    assert (clquant.Rounding(moments, positive_scales=True).quantize(STAGE.w, "int4").scales > 0).all()


def test_square_blocks_share_a_scale_in_any_tiling():
    w = np.tile(STAGE.w, (7, 1)) * np.repeat([1, 50, 0.1], 128)[:315, None].astype("f")
    moments = clquant.Moments(INPUTS, device="cpu")
    moments.add(STAGE.x)
    rounding = clquant.Rounding(moments)
    whole = rounding.quantize(w, "fp8-block")
    tiles = [parts(rounding.quantize(tile, "fp8-block")) for tile in np.split(w, [128, 256])]
    assert [b"".join(part) for part in zip(*tiles, strict=True)] == parts(whole)
    amax = [[np.abs(block).max() for block in np.split(tile, [128], 1)] for tile in np.split(w, [128, 256])]
    assert (whole.scales * 448 / amax > 0.999).all() and (whole.scales * 448 / amax < 1.831).all()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_count_as_their_values(dtype):
    def rounded(widened):
        batch = {name: array.astype(dtype).astype(widened) for name, array in STAGE.batch("inputs").items()}
        moments = clquant.Moments(INPUTS, [sum(ROWS)], device="cpu")
        moments.add(**batch)
        return parts(clquant.Rounding(moments).quantize(STAGE.w.astype(dtype).astype(widened), "int4"))

    assert rounded(dtype) == rounded(np.float32)


@pytest.mark.parametrize(
    ("scheme", "size", "options"), [("int4", 64, {"scale_rule": "signed"}), ("nvfp4", 16, {"global_scale": 500.0})]
)
def test_importances_alone_are_a_diagonal_hessian(scheme, size, options):
    importances = (STAGE.x.astype(float) ** 2).mean(0)
    actual = clquant.quantize(STAGE.w, scheme, group_size=size, importances=importances, device="cpu", **options)
    assert_same_rows(actual.dequantize(), expected(STAGE.w.astype(float), np.diag(importances), scheme, size))
    assert (clquant.quantize(STAGE.w, "int4", importances=importances, device="cpu").scales > 0).all()
