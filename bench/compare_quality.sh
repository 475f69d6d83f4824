# shellcheck shell=bash
need_packages time
need_environment compressor
need_test_text
