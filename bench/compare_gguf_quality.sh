# shellcheck shell=bash
need_llama_cpp
need_llama_converter
need_test_text
