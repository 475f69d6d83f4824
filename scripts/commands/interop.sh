# interop [PYTEST...]   check against transformers, torchao, ONNX and other peers (downloads torch)
need_packages dataset-fashion-mnist
need_conda ggml 'llama.cpp=9222=cpu*' || echo "dev: without micromamba, the checks against ggml are skipped" >&2
build product
cd "$ROOT"
if (($#)); then
    python_in peers -m pytest "$@"
else
    # Of the calibration's tests, only those of the forward pass depend on the version of transformers.
    python_in peers -m pytest tests/interop --ignore-glob='*/calibrated/test_[!p]*'
    python_in newest -m pytest tests/interop/loaders tests/interop/calibrated
    python_in newest tests/sweep/sweep.py --quick
fi
