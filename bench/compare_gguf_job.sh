# shellcheck shell=bash
need_packages time
need_llama_cpp
need_llama_converter
