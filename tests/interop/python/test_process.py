"""The package inside a program: signals, threads, fork, garbage, and machines that lack a driver."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import stand_ins

import clquant


def run_python(code, **environment):
    command = [sys.executable, "-c", "import clquant, numpy as np\n" + textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def test_without_a_driver_it_says_what_to_install_and_still_works(tmp_path):
    code = """
        import sys
        codes = clquant.quantize(np.float32([127, -3.4]), "int8").codes
        print(clquant.devices(), codes.ravel(), "torch" in sys.modules)
    """
    done = run_python(code, OCL_ICD_VENDORS=str(tmp_path))
    assert done.stdout == "[] [127  -3] False\n"
    assert "QuantizationWarning" in done.stderr
    assert "pocl-opencl-icd" in done.stderr


def test_missing_extras_are_named():
    code = """
        import sys
        sys.modules.update(torch=None, onnxruntime=None)
        for name in "torch", "onnx":
            try:
                getattr(clquant, name)
            except ImportError as error:
                print(str(error).split(": ")[1])
    """
    assert run_python(code).stdout == "pip install torch\npip install onnx onnxruntime\n"


def test_ctrl_c_from_another_thread_stops_a_job(inputs, tmp_path):
    """The other thread can only run if the job released the GIL. The job would take many seconds."""

    def interrupt_once_it_writes():
        while not any(tmp_path.rglob("*.safetensors")) and not over.wait(0.005):
            pass
        if not over.is_set():
            os.kill(os.getpid(), signal.SIGINT)

    over, previous = threading.Event(), signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_it_writes).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            clquant.quantize_checkpoint(stand_ins.REAL_MODEL, tmp_path / "out", "nvfp4", device="reference")
    finally:
        over.set()
        signal.signal(signal.SIGINT, previous)
    assert not (tmp_path / "out").exists()
    assert clquant.quantize([127.0], "int8", device="reference").codes.item() == 127


def test_threads_share_a_context():
    calibrator = clquant.Calibrator()

    def work(value):
        calibrator.observe("x", np.full(1000, value, np.float32))
        return clquant.matmul_integer(np.full((4, 8), value, np.uint8), np.ones((8, 4), np.int8))[0, 0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(200))) == [8 * value for value in range(200)]
    assert calibrator.histogram("x").count == 200_000


def test_a_context_outlives_its_layers_even_in_a_cycle():
    layer = clquant.Layer(np.ones((2, 3), np.int8), device=clquant.Context())
    gc.collect()
    assert layer(np.ones((1, 3), np.uint8)).tolist() == [[3, 3]]
    layer.cycle = layer
    del layer
    assert gc.collect() > 0


def test_a_forked_child_gets_an_error_or_the_reference():
    code = """
        import os
        calibrator = clquant.Calibrator(device="cpu")
        calibrator.observe("x", [1.0])
        if os.fork() == 0:
            for call in (lambda: calibrator.observe("x", [1.0]), lambda: clquant.quantize([1.0], "int8", device="cpu")):
                try:
                    call()
                except clquant.DeviceError as error:
                    print("spawn" in str(error))
            del calibrator
            print(clquant.quantize([1.0], "int8", device="reference").codes.item())
        else:
            assert os.wait()[1] == 0
    """
    assert run_python(code).stdout == "True\nTrue\n127\n"
