# shellcheck shell=bash
# shellcheck source=bench/compare_gguf_quality.sh
source bench/compare_gguf_quality.sh
# shellcheck source=bench/compare_calibrated.sh
source bench/compare_calibrated.sh
need_environment plots
