# shellcheck shell=bash
# shellcheck source=bench/compare_quality.sh
source bench/compare_quality.sh
need_environment newest
