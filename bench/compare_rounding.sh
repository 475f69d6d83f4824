# shellcheck shell=bash
need_environment compressor
need_conda onednn 'onednn=3.13.4=omp*' || echo "dev: oneDNN comes from conda-forge, which needs micromamba" >&2
