# shellcheck shell=bash
need_packages dataset-fashion-mnist mate-backgrounds
