# sweep [TYPE...]       load a small quantized model of every type in transformers; --quick takes a seeded few
build product
python_in newest "$ROOT/tests/sweep/sweep.py" "$@"
