# shellcheck shell=bash
need_packages mate-backgrounds
