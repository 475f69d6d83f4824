#!/usr/bin/env bash
# Tests and times clquant on this machine's GPU. It needs no network and installs nothing.
# usage: run.sh [--device NAME] [--seconds S] [FOLDER]
# It takes at most S seconds (570), and leaves its results in FOLDER (clquant-results).
set -uo pipefail

kit=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
device=gpu limit=570 results=clquant-results records=0

die() {
    echo "run.sh: $*" >&2
    exit 2
}

while (($#)); do
    case $1 in
    --device) device=${2:?--device needs a name} && shift ;;
    --seconds) limit=${2:?--seconds needs a number} && shift ;;
    --record) records=1 ;; # ./dev gpu-kit stores the hashes that a GPU must match.
    -*) die "usage: run.sh [--device NAME] [--seconds S] [FOLDER]" ;;
    *) results=$1 ;;
    esac
    shift
done
[[ $limit =~ ^[1-9][0-9]*$ ]] && ((limit >= 30)) || die "--seconds must be a whole number, at least 30"

work=$(mktemp -d) || die "cannot make a temporary folder"
trap 'rm -rf "$work"' EXIT
((records)) && results=$work/results
[[ ! -e $results/report.json && ! -e $results/jobs.txt ]] || die "$results holds the results of an earlier run"
mkdir -p "$results" && [[ -w $results ]] || die "cannot write to $results"
export CLQ_TUNING_DIR=$results/tuning CUDA_CACHE_PATH=$work/nvidia-cache
libraries=$kit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

say() {
    echo "$*" | tee -a "$results/jobs.txt"
}

find_nvidia_library() {
    local folders folder
    IFS=: read -ra folders <<<"${LD_LIBRARY_PATH:-}"
    for folder in "${folders[@]}" /usr/local/nvidia/lib{64,} /usr/lib/*-linux-gnu{,/nvidia/current} /usr/lib{64,}; do
        # Some containers have the library but not the link to it.
        compgen -G "$folder/libnvidia-opencl.so.*" | sort | head -n 1 | grep . && return
    done
    PATH=$PATH:/sbin:/usr/sbin ldconfig -p 2>/dev/null | sed -n 's/.*libnvidia-opencl\.so.* => //p' | head -n 1
}

# Containers often have NVIDIA's driver but not the file that registers it.
register_nvidia() {
    local vendors=${OCL_ICD_VENDORS:-/etc/OpenCL/vendors} library
    grep -qrs nvidia "$vendors" && return
    library=$(find_nvidia_library)
    [[ -n $library ]] || return
    mkdir "$work/vendors"
    cp "$vendors"/*.icd "$work/vendors" 2>/dev/null
    echo "$library" >"$work/vendors/nvidia.icd"
    export OCL_ICD_VENDORS=$work/vendors
    libraries+=:${library%/*}
    say "No .icd file names NVIDIA's driver, so this run takes $library."
}

# Runs one of the kit's programs for as long as the time allows.
bounded() {
    local left=$((limit - SECONDS - 5))
    ((left > 0)) || return 124
    timeout --foreground -k 3 "$left" "${launcher[@]}" "$kit/bin/$1" "${@:2}"
}

write_job() {
    if [[ $1 == calibrated-* ]]; then
        bounded calibrate_generated "$work/model" "$work/out" "${1#*-}" "$device"
    else
        bounded clquant quantize "$work/model" -o "$work/out" --scheme "$1" --device "$device"
    fi
}

# The first turn also compiles the kernels.
run_job() {
    local job=$1 turn=$2 start status hash verdict
    rm -rf "$work/out" "$work/.out.partial"
    start=$(date +%s%N)
    write_job "$job" >>"$results/log.txt" 2>&1
    status=$?
    local milliseconds=$((($(date +%s%N) - start) / 1000000))
    if ((status == 0)); then
        hash=$(cat "$work"/out/*.safetensors | sha256sum)
        verdict="FAILED: other bytes than on the CPU"
        grep -qsx "$job ${hash%% *}" "$kit/expected.txt" && verdict="the same bytes as on the CPU"
        ((records)) && echo "$job ${hash%% *}" >>"$kit/expected.txt" && verdict=recorded
    elif ((status == 124 || limit - SECONDS <= 5)); then
        verdict="FAILED: time ran out"
    else
        verdict="FAILED with status $status: $(tail -n 1 "$results/log.txt")"
    fi
    [[ $verdict != FAILED* ]] || failed=1
    say "$(printf '%-16s %-6s %7d ms  %s' "$job" "$turn" "$milliseconds" "$verdict")"
}

failed=0
register_nvidia
launcher=(env "LD_LIBRARY_PATH=$libraries")
if ! bounded clquant --version >/dev/null 2>&1; then
    launcher=("$kit/libc/ld.so" --library-path "$kit/libc:$libraries")
    bounded clquant --version >/dev/null || die "the kit's programs do not start on this machine"
    say "This machine's C library does not start the kit's programs, so this run takes the kit's."
fi

turns=(first again)
if ((records)); then
    turns=(first)
    rm -f "$kit/expected.txt"
else
    # The report comes first, so that the jobs avoid any variant that it finds to crash.
    echo "The report takes up to $((limit * 2 / 3)) s, and the jobs have the rest of $limit s."
    bounded clquant report --device "$device" --seconds $((limit * 2 / 3)) -o "$results/report.json" 2>&1 |
        tee "$results/report.txt" || failed=1
fi
mkdir "$work/model" && bounded make_model "$work/model" || die "cannot write a model to $work"
for turn in "${turns[@]}"; do
    for job in calibrated-int4 mxfp4 nvfp4 int4; do
        run_job "$job" "$turn"
    done
done
((records)) || say "Done in $SECONDS s; the results are in $results."
exit "$failed"
