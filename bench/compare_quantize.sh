# shellcheck shell=bash
need_conda ggml 'llama.cpp=9222=cpu*' || echo "dev: without micromamba there is no ggml to compare with" >&2
