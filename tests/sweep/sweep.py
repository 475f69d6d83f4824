"""Quantizes a small model of every type that transformers has, loads it, and compares it with the dequantized model."""

import argparse
import contextlib
import gc
import json
import multiprocessing.connection
import os
import random
import resource
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DEACTIVATE_ASYNC_LOAD": "1", "OMP_NUM_THREADS": "1"}

import cases
import results_page
import small_models
import specimens
import torch
import transformers

CACHE = Path(os.environ["CLQUANT_CACHE"]) / "sweep" / transformers.__version__
CPU_SECONDS, MEMORY_BYTES = 20, 8 << 30

# Each of these once had a fault of its own kind.
QUICK = ["llama4", "qwen3_moe", "deepseek_v3", "mixtral", "gte", "olmo_hybrid", "mt5", "vit", "whisper"]
QUICK += ["molmo3_text", "qwen4_moe", "vitmatte", "zoedepth"]
QUICK_AT_RANDOM = 4


def sweep_type(model_type, options):
    try:
        specimen = specimens.Specimen(model_type, CACHE)
    except Exception as error:  # such a type is counted, and not judged
        shutil.rmtree(CACHE / model_type, ignore_errors=True)
        return {"unbuilt": f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"}
    with tempfile.TemporaryDirectory() as scratch:
        found = cases.cases_of(specimen, options.seed)
        wanted = (case for case in found if not options.case or case[0] in options.case)
        verdicts = {name: cases.judge(specimen, model, flags, Path(scratch)) for name, model, flags in wanted}
    return {"runs": specimen.inputs is not None, "cases": verdicts}


def work(model_type, options, folder):
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    with silenced():
        (folder / model_type).write_text(json.dumps(sweep_type(model_type, options)))


def result_of(process, folder):
    process.join()
    if (folder / process.name).exists():
        return json.loads((folder / process.name).read_text())
    detail = f"its process ended with {process.exitcode}"
    if not (CACHE / process.name / "facts.json").exists():
        return {"unbuilt": detail}
    return {"runs": False, "cases": {"any": {"verdict": "WRONG", "detail": detail}}}


def sweep_all(options, folder):
    """Each type gets a process, since some default configurations take all the memory or time that there is."""
    waiting, running = options.types[::-1], {}
    while waiting or running:
        while waiting and len(running) < options.jobs:
            name = waiting.pop()
            process = multiprocessing.get_context("fork").Process(name=name, target=work, args=(name, options, folder))
            process.start()
            running[process.sentinel] = process
        for sentinel in multiprocessing.connection.wait(running):
            process = running.pop(sentinel)
            yield process.name, result_of(process, folder)


@contextlib.contextmanager
def silenced():
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere), contextlib.redirect_stderr(nowhere):
        yield


def warm_up():
    """Imports what every worker needs, before any is forked."""
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    torch.compiler.set_stance("force_eager")
    with tempfile.TemporaryDirectory() as scratch, silenced():
        specimen = specimens.Specimen("llama", CACHE)
        cases.clquant("quantize", specimen.folder / "saved", "-o", Path(scratch, "out"), "--scheme", "int4")
        small_models.outputs_of(specimens.load(specimen.kind, Path(scratch, "out"))[0], specimen.inputs)
    gc.freeze()


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev sweep", description=__doc__)
    parser.add_argument("types", nargs="*", metavar="MODEL_TYPE", help="by default, all")
    parser.add_argument("--quick", action="store_true", help="types that have had faults, and a few by the seed")
    parser.add_argument("--seed", type=int, default=0, help="also picks the layers that options name")
    parser.add_argument("--case", action="append", help="run only this case, such as int4 or options")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--results", type=Path, help="a JSON file to add every verdict to")
    parser.add_argument("--page", type=Path, help="write the table of families there, as docs/families.md has it")
    options = parser.parse_args()
    known = small_models.model_classes()
    if unknown := set(options.types) - set(known):
        parser.error(f"transformers has no model of the type {min(unknown)}")
    if options.quick:
        options.types += QUICK + random.Random(options.seed).sample(sorted(known), QUICK_AT_RANDOM)
    options.types = options.types or list(known)
    return options


def main():
    options = parse_arguments()
    warm_up()
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        for name, result in sweep_all(options, Path(folder)):
            results[name] = result
            print(results_page.describe(name, result), flush=True)
            if options.results:
                options.results.write_text(json.dumps(results))
    if options.page:
        options.page.write_text(results_page.page(results, transformers.__version__))
    print("\n".join(results_page.totals(results)))
    unbuilt = [name for name in QUICK if "unbuilt" in results.get(name, {})]
    return bool(unbuilt or results_page.wrong_types(results))


if __name__ == "__main__":
    sys.exit(main())
