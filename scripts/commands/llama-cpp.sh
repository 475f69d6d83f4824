# llama-cpp [--all] [PYTEST...] check GGUF files in llama.cpp itself; --all adds its converter and two real models
if (($# == 0)) && ! command -v micromamba >/dev/null; then
    echo "llama-cpp: skipped, since there is no micromamba to install llama.cpp with"
    exit 0
fi
need_llama_cpp
selection=(-m "not thorough")
if [[ ${1:-} == --all ]]; then
    need_llama_converter
    selection=()
    shift
fi
need_packages time
build product
cd "$ROOT"
python_in peers -m pytest tests/llama_cpp "${selection[@]}" "$@"
