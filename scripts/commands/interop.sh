# interop [PYTEST...]   check against transformers, torchao, ONNX and other peers (downloads torch)
need_packages dataset-fashion-mnist
build product
cd "$ROOT"
if (($#)); then
    python_in peers -m pytest "$@"
else
    python_in peers -m pytest tests/interop
    python_in newest -m pytest tests/interop/loaders tests/interop/calibrated
    python_in newest tests/sweep/sweep.py --quick
fi
