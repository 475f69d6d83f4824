"""The ways in which each model is quantized, and the verdict on each."""

import hashlib
import json
import os
import random
import re
import subprocess
from pathlib import Path

import comparison

COMMAND = Path(os.environ["CLQUANT_NATIVE_DIR"]) / "clquant"
JUDGE = Path(comparison.__file__).read_bytes()


def clquant(*arguments):
    arguments = [COMMAND, *arguments, "--device", "reference", "--force"]
    return subprocess.run(arguments, capture_output=True, text=True, check=False)


def each(flag, values):
    return [word for value in values for word in (flag, value)]


def cases_of(specimen, seed):
    """Yields each case's name, model and options. Layers are picked from the plan, by the seed."""
    saved, fused = specimen.folder / "saved", specimen.folder / "fused"
    yield "int4", saved, ["--scheme", "int4"]
    yield "fp8", saved, ["--scheme", "fp8"]
    plan = clquant("quantize", saved, "--scheme", "fp8", "--dry-run", "--json")
    if plan.returncode:
        return
    tensors = json.loads(plan.stdout)["outputs"][0]["tensors"]
    modules = sorted(tensor["name"].removesuffix(".weight") for tensor in tensors if tensor["scheme"])
    dense = [name for name in modules if ".experts." not in name] or modules
    chance = random.Random(f"{seed} {specimen.folder.name}")
    picked = chance.sample(dense, max(2, len(dense) // 2)) if dense[1:] else dense
    routers = [tensor["name"] for tensor in tensors if "router" in (tensor["reason"] or "")]
    fp8 = ["--scheme", "fp8", "--activations", "none"]
    chosen = [*fp8, "--include", "*.weight", *each("--ignore", picked[::2] + routers)]
    yield "options", saved, [*chosen, *each("--layer-scheme", [f"{name}=mxfp8" for name in picked[1::2]])]
    if any(f"{name}.weight" not in specimen.weights for name in dense):  # the loader renames, splits or joins them
        yield "one scheme", saved, chosen
    shapes = {tensor["name"].removesuffix(".weight"): tuple(tensor["shape"]) for tensor in tensors}
    loaded_shapes = {tuple(value.shape) for value in specimen.weights.values()}
    if split := [name for name in dense if shapes[name] not in loaded_shapes]:
        yield "nvfp4", saved, ["--scheme", "nvfp4"]
        yield "split ignored", saved, [*fp8, *each("--ignore", split)]
    if experts := [name.split(".experts.")[0] + ".experts" for name in modules if ".experts." in name]:
        ways = (["int4", "--ignore", experts[0]], ["int4", "--layer-scheme", f"{experts[0]}=int8"], ["nvfp4"])
        yield "experts", saved, ["--scheme", *chance.choice(ways)]
    if fused.exists():
        yield "fused", fused, ["--scheme", chance.choice(["int4", "fp8"])]
    embeddings = ["--scheme", "int4", "--embeddings", chance.choice(["int4", "int8"])]
    if not re.search(
        "despite --embeddings|changes nothing", clquant("quantize", saved, *embeddings, "--dry-run").stderr
    ):
        yield "embeddings", saved, embeddings


def digest(*folders):
    summed = hashlib.sha256(JUDGE)
    for path in sorted(path for folder in folders for path in folder.iterdir()):
        summed.update(path.read_bytes())
    return summed.hexdigest()


def load_and_compare(specimen, scratch):
    """The share that was quantized, and the fault if there is one. Files that were judged before are not loaded."""
    known = specimen.folder / f"{digest(scratch / 'quantized', scratch / 'plain')}.json"
    if not known.exists():
        share = fault = None
        try:
            plain, share = comparison.load_plain(specimen, scratch / "plain")
            comparison.compare(specimen, scratch / "quantized", plain)
        except Exception as error:  # a loader's failure is a result
            fault = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        known.write_text(json.dumps([share, fault]))
    return json.loads(known.read_text())


def attempt(specimen, model, options, scratch):
    done = clquant("quantize", model, "-o", scratch / "quantized", *options)
    if done.returncode:
        detail = done.stderr.strip().rpartition(": ")[2] if done.returncode == 1 else done.stderr
        return {"verdict": "refused" if done.returncode == 1 else "WRONG", "detail": detail}
    undone = clquant("dequantize", scratch / "quantized", "-o", scratch / "plain")
    if undone.returncode:
        return {"verdict": "WRONG", "detail": undone.stderr}
    share, fault = load_and_compare(specimen, scratch)
    warnings = [line for line in done.stderr.splitlines() if re.search(r"\bin [^:]*transformers 5", line)]
    result = {"verdict": "WRONG" if fault else "matches", "share": share, "detail": fault, "warnings": warnings}
    return result | {"is_untested": "is untested" in done.stdout}


def advice_fails(specimen, model, options, scratch, warnings):
    """Follows the advice that ends the first warning, and gives the fault if it does not work."""
    advice = warnings[0].rpartition(". ")[2]
    faults = []
    if "clquant dequantize" in advice:
        faults.append(None if load_and_compare(specimen, scratch)[0] is not None else "it does not load dequantized")
    for flag, value in re.findall(r"(--scheme|--layer-scheme|--ignore) '?([^\s,']+)", advice):
        replaced = ("--scheme", "--layer-scheme") if flag == "--scheme" else ()
        pairs = zip(options[::2], options[1::2], strict=True)
        changed = [flag, value, *(word for pair in pairs if pair[0] not in replaced for word in pair)]
        result = attempt(specimen, model, changed, scratch)
        if result["verdict"] == "WRONG" and result.get("warnings") and warnings[0] not in result["warnings"]:
            faults.append(advice_fails(specimen, model, changed, scratch, result["warnings"]))  # on to the next warning
        else:
            faults.append(None if result["verdict"] == "matches" else f"{flag} {value}: {result['detail']}")
    return next(filter(None, faults), None) if faults else "it names nothing that works"


def judge(specimen, model, options, scratch):
    """A model matches, is refused, or fails after a warning whose advice works. Anything else is wrong."""
    result = attempt(specimen, model, options, scratch)
    if result["verdict"] == "WRONG" and result.get("warnings"):
        fault = advice_fails(specimen, model, options, scratch, result["warnings"])
        result |= {"detail": f"the warning's advice fails: {fault}"} if fault else {"verdict": "warned"}
    return result
