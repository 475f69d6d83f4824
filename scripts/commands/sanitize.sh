# sanitize [PATTERN]    the tests under ASan and UBSan, and those with threads under TSan
need_packages clang libclang-rt-dev llvm
settings=$ROOT/tests/sanitizers
# The driver's compiler replaces a thread's signal stack, which ASan would then try to unmap.
export ASAN_OPTIONS=allocator_may_return_null=1:use_sigaltstack=0
export LSAN_OPTIONS=suppressions=$settings/leaks.txt:print_suppressions=0
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1:allocator_may_return_null=1

# Builds and runs the tests that match PATTERN but not EXCLUDED, in a build folder of their own.
run_under() {
    local BUILD=$BUILD-$1 sanitizers=$2 pattern=$3 excluded=$4 targets
    local flags="-O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=$sanitizers -fno-sanitize-recover=all"
    # Tests look for gcc's macro, which older releases of clang lack.
    [[ $sanitizers != address* ]] || flags+=" -D__SANITIZE_ADDRESS__=1"
    CC=clang CFLAGS=$flags CLQUANT_CMAKE_FLAGS=-DCMAKE_BUILD_TYPE=None build clquant_command
    mapfile -t targets < <(grep -E "$pattern" "$BUILD/tests/names.txt" | grep -vE "$excluded")
    ((${#targets[@]})) || return 0
    build "${targets[@]}"
    # These sanitizers cannot start under the wider address randomization of newer kernels.
    local fixed=(setarch -R)
    "${fixed[@]}" true 2>/dev/null || fixed=()
    "${fixed[@]}" ctest --test-dir "$BUILD" --output-on-failure -j "$JOBS" -R "^($(IFS='|' && echo "${targets[*]}"))\$"
}

# Left out unless asked for: those whose time goes to kernels, which no sanitizer sees, or to starting processes.
slow='_(variants|every_pattern|bench|mpi|process|processes)$|^released_|^drivers_faults$'
[[ -z ${1:-} ]] || slow='^released_interface$'
run_under tsan thread "${1:-jobs_checkpoint_(formats|failures)}" "$slow"
run_under asan address,undefined "${1:-.}" "$slow"
