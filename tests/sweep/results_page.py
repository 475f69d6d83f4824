"""The sweep's results in words, and as docs/families.md."""

import collections
import textwrap

LEAST_SHARE = 0.9

HEAD = """# Model families

`./dev sweep --page docs/families.md` writes this page. It builds a small random model of each type in transformers
{version}, saves it, quantizes it and loads it. Every weight must then equal the dequantized model's, and so must the
output, where the sweep can make up an input. [Checkpoints](checkpoints.md#loaders) explains the warnings. For a type
that is not on this page, the summary of `clquant quantize` says that it is untested.

"""
CASES = """
Each type gets `int4`, `fp8`, and one run with `--include` of every matrix and `--ignore` and `--layer-scheme` of some
that the seed picks. If the loader renames its layers, it gets that run with one scheme too. If the loader splits some,
it gets `nvfp4`, and a run that ignores them. A mixture also gets its experts stored as one tensor, and by the seed
ignored, mixed or in `nvfp4`. A model whose token embeddings can be quantized gets `--embeddings` too. A warning counts
only if its advice, once followed, gives a model that matches. The share quantized is of the linear weights and experts
in numbered layers, without towers, routers and heads.

| with `int4` and `fp8` | types | `model_type` |
| --- | --- | --- |
"""
BOTH, PARTLY, FP8_ONLY, NEITHER, REFUSED, INT4_ONLY, WRONG = (
    "both match",
    "both match, but under 90% is quantized: mostly experts that transformers takes only unquantized",
    "`fp8` matches; `int4` does not load, and clquant warns",
    "transformers loads neither, and clquant warns",
    "refused: convolutions only, GPT-2's `Conv1D`, or no plain linear layer",
    "`int4` matches, and the other cases were not run",
    "wrong without a warning",
)


def verdicts(result):
    return {name: case["verdict"] for name, case in result.get("cases", {}).items()}


def outcome(result):
    found = verdicts(result)
    if "WRONG" in found.values():
        return WRONG
    if found == {"int4": "matches"}:
        return INT4_ONLY
    if found.get("fp8") != "matches":
        return REFUSED if "refused" in found.values() else NEITHER
    if found.get("int4") == "warned":
        return FP8_ONLY
    shares = [result["cases"][name].get("share") or 0 for name in ("int4", "fp8") if name in found]
    return BOTH if min(shares) >= LEAST_SHARE else PARTLY


def by_outcome(results):
    types = {name: [] for name in (BOTH, PARTLY, FP8_ONLY, NEITHER, REFUSED, INT4_ONLY, WRONG)}
    for name, result in sorted(results.items()):
        if "cases" in result:
            types[outcome(result)].append(name)
    return types


def wrong_types(results):
    return by_outcome(results)[WRONG]


def describe(name, result):
    if "unbuilt" in result:
        return f"{name}: not built ({result['unbuilt']})"
    counts = collections.Counter(verdicts(result).values())
    wrong = [
        f"\n    {case}: {found['detail']}" for case, found in result["cases"].items() if found["verdict"] == "WRONG"
    ]
    if any(found.get("is_untested") for found in result["cases"].values()):
        wrong.append("\n    host/model/family_tested.c lacks this type")
    return f"{name}: " + ", ".join(f"{count} {verdict}" for verdict, count in counts.items()) + "".join(wrong)


def totals(results):
    types = by_outcome(results)
    built = [result for result in results.values() if "cases" in result]
    counts = collections.Counter(verdict for result in built for verdict in verdicts(result).values())
    taken = len(types[BOTH] + types[PARTLY] + types[FP8_ONLY])
    return [
        f"{len(built)} of {len(results)} types build small, and {sum(result['runs'] for result in built)} of them run.",
        f"Of {counts.total()} checkpoints, {counts['matches']} match, {counts['warned']} fail after a warning, "
        f"{counts['refused']} are refused and {counts['WRONG']} are wrong without a warning.",
        f"Of the {taken} types that match in `fp8`, {len(types[BOTH] + types[PARTLY])} match in `int4` too, "
        f"and {len(types[BOTH])} with at least 90% quantized.",
    ]


def page(results, version):
    rows = [f"| {name} | {len(types)} | {', '.join(types)} |\n" for name, types in by_outcome(results).items() if types]
    summary = textwrap.fill(" ".join(totals(results)), 120)
    return HEAD.format(version=version) + summary + "\n" + CASES + "".join(rows)
