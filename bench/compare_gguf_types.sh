# shellcheck shell=bash
need_conda ggml 'llama.cpp=9222=cpu*' || echo "dev: without micromamba, give a build of ggml with --ggml" >&2
