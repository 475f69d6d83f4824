# shellcheck shell=bash
# oneDNN's own library, so that no framework's overhead counts against it.
need_conda onednn 'onednn=3.13.4=omp*' || echo "dev: oneDNN comes from conda-forge, which needs micromamba" >&2
