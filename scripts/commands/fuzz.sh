# fuzz [SECONDS [NAME...]] fuzz each parser for that long; without SECONDS, a short seeded run
need_packages clang libclang-rt-dev
BUILD=$BUILD-fuzz
sanitizers=-fsanitize=address,undefined,fuzzer-no-link
CC=clang CFLAGS="-O1 -gline-tables-only $sanitizers -fno-sanitize-recover=all" \
    CLQUANT_CMAKE_FLAGS="-DCMAKE_BUILD_TYPE=None -DCLQUANT_FUZZ=ON" build fuzz_support

seconds=${1:-}
[[ $seconds =~ ^([1-9][0-9]*)?$ ]] || die "'$seconds' is not a number of seconds"
mapfile -t known < <(basename -s .c "$ROOT"/tests/fuzz/fuzz_*.c | sed 's/^fuzz_//')
names=("${@:2}")
((${#names[@]})) || names=("${known[@]}")
for name in "${names[@]}"; do
    [[ " ${known[*]} " == *" $name "* ]] || die "no fuzz target '$name'; they are: ${known[*]}"
done
build "${names[@]/#/fuzz_}"

# Targets write small files for every input, which is far faster in memory.
[[ ! -w /dev/shm ]] || export TMPDIR=/dev/shm
BUILD=$(realpath "$BUILD")
for name in "${names[@]}"; do
    # A timed run goes on from its last corpus; the short run starts from the seeds alone.
    corpus=$BUILD/corpus/$name limits=("-max_total_time=$seconds")
    if [[ -z $seconds ]]; then
        corpus=$BUILD/corpus/short limits=(-seed=1 -runs=20000 -max_total_time=1)
        rm -rf "$corpus"
    fi
    mkdir -p "$corpus"
    log=$BUILD/fuzz_$name.log
    TIMEFORMAT='%U s user, %S s system'
    { time CLQ_FUZZ_CORPUS=$corpus "$BUILD/tests/fuzz_$name" "$corpus" "${limits[@]}" -max_len=4096 -timeout=120 \
        "-dict=$ROOT/tests/fuzz/words.dict" "-artifact_prefix=$BUILD/$name-" >"$log" 2>&1; } 2>"$log.time" || {
        tail -n 60 "$log" >&2
        die "fuzz_$name failed; repeat it with $BUILD/tests/fuzz_$name and the input's full path"
    }
    echo "fuzz_$name: nothing found in $(sed -n 's/^Done \([0-9]*\) runs.*/\1/p' "$log") runs ($(<"$log.time"))"
done
