# vllm [PYTEST...]      load checkpoints in vLLM's own engine, without a GPU (downloads torch and vLLM)
build product
cd "$ROOT"
python_in vllm -m pytest "${@:-tests/vllm}"
