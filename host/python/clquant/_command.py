"""What the `clquant` command hands over: the work that needs a model to be run.

The command gives a request as JSON in the only argument, and reads one JSON message a line from descriptor 3. It does
all the printing itself. host/cli/python.c is the other end.
"""

import json
import os
import signal
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from clquant import __version__, _evaluation_plot
from clquant._context import Context
from clquant._errors import Error, QuantizationWarning, unsupported
from clquant._evaluate import evaluate
from clquant._job import JobRequest
from clquant._native import lib

_MESSAGES = 3
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def _send(**message: Any) -> None:
    text = json.dumps(message, ensure_ascii=False)
    with os.fdopen(_MESSAGES, "wb", closefd=False) as pipe:
        pipe.write(text.encode(errors="replace") + b"\n")


def _show_warning(message: Any, category: type, *_where: Any, **_more: Any) -> None:
    if issubclass(category, QuantizationWarning):
        _send(warning=str(message))


def _quantize(context: Context, request: dict[str, Any]) -> Any:
    from clquant._forward.data import Settings
    from clquant._forward.job import calibrated
    from clquant._forward.sensitivity import MEASURING
    from clquant._forward.writing import WRITING

    def progress(item: str, done: int, total: int) -> None:
        _send(item=item, done=done, total=total, counts_tokens=item in (WRITING, MEASURING))

    job_request = JobRequest(request["model"], request["output"], request["options"], request["fp8_kv_cache"])
    with calibrated(context, job_request, Settings(**request["data"]), progress) as outputs:
        return [
            {"record": json.dumps(each.record), "recipe": each.request.recipe, **asdict(each.outcome)}
            for each in outputs
        ]


def _evaluate(context: Context, request: dict[str, Any]) -> Any:
    def progress(item: str, done: int, total: int) -> None:
        _send(item=item, done=done, total=total, counts_tokens=True)

    if request["plot"]:
        _evaluation_plot.check(request["plot"], request["force"])
    original, *others = request["models"]
    settings = request["data"]
    result = evaluate(original, others, text=settings.pop("data"), **settings, progress=progress, device=context)
    if request["plot"]:
        result.plot(request["plot"], force=request["force"])
    return asdict(result)


def main() -> None:
    if len(sys.argv) != 2 or not sys.argv[1].startswith("{"):
        sys.exit("This program is a part of `clquant`, which starts it. Run `clquant --help`.")
    # The command passes Ctrl-C on by ending this process, and the job's journal makes that safe at any moment.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # torch imports Triton if it can, which takes a tenth of a small job's memory. Only a GPU has a use for it.
    if not any(map(os.path.exists, _GPU_DEVICES)):
        sys.modules["triton"] = None  # type: ignore[assignment]
    # Activations are freed and made again all the time, and huge pages save most of the faults that this costs.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    warnings.simplefilter("always", QuantizationWarning)
    warnings.showwarning = _show_warning
    request = json.loads(sys.argv[1])
    tasks: dict[str, Callable[[Context, dict[str, Any]], Any]] = {"quantize": _quantize, "evaluate": _evaluate}
    try:
        if request["version"] != __version__:
            raise unsupported(f"the command is version {request['version']}, but its Python package is {__version__}")
        _send(result=tasks[request["task"]](Context(**request["context"]), request))
    except Error as error:
        _send(error=str(error), status=error.status)
    except ImportError as error:
        _send(error=f"{error} (into {sys.prefix})", status=lib.CLQ_UNSUPPORTED)
    except MemoryError:
        _send(error="out of memory", status=lib.CLQ_OUT_OF_MEMORY)
