# makers [PYTEST...]    check against GPTQModel, AutoAWQ, ModelOpt and llm-compressor themselves (downloads torch)
build product
cd "$ROOT"
if (($#)); then
    python_in makers -m pytest "$@"
else
    python_in makers -m pytest tests/makers
    python_in compressor -m pytest tests/makers/compressor_check.py
fi
