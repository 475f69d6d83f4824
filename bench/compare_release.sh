# shellcheck shell=bash
need_packages time
