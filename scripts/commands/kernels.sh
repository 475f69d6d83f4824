# kernels [--full] [PATTERN] run the kernels under Oclgrind and on other drivers, and compile them for GPUs
LLVM_VERSION=15
POCL_TEST=dispatch_context
# shellcheck source=scripts/drivers.sh
source "$ROOT/scripts/drivers.sh"

need_packages python3 oclgrind
# Oclgrind reads only the bitcode of the LLVM that it was built with.
oclgrind_llvm=$(ldd "$(command -v oclgrind-kernel)" | sed -n 's/.*libLLVM[-.so]*\([0-9]\+\).*/\1/p' | head -1)
[[ $oclgrind_llvm ]] || die "cannot tell which LLVM Oclgrind uses"
# Register counts differ between compilers, so one version is used wherever it can be had.
llvm=$((oclgrind_llvm > LLVM_VERSION ? oclgrind_llvm : LLVM_VERSION))
need_packages "clang-$oclgrind_llvm" "clang-$llvm" "libclc-$llvm"
build product list_programs simulate round_stored "$POCL_TEST"
cd "$ROOT"

if ! ptxas=$(PATH=$PATH:/usr/local/cuda/bin command -v ptxas); then
    need_environment ptxas
    ptxas=$(find "$CACHE/ptxas" -type f -name ptxas -print -quit)
fi

options=()
# use NAME FUNCTION: installs a driver, and has the checks run on it.
use() {
    one_at_a_time "$CACHE/$1.lock" "$2"
    options+=(--driver "$CACHE/drivers/$1")
}
leave_out() {
    echo "dev: $1, so the checks on $2 are left out" >&2
}

is_x86=$([[ $(uname -m) != x86_64 ]] || echo yes)
if command -v micromamba >/dev/null; then
    use pocl need_current_pocl
    [[ ! $is_x86 ]] || use intel need_intel_runtime
else
    leave_out "there is no micromamba" "PoCL $POCL_VERSION and Intel's runtime"
fi
if grep -qsx ID=debian /etc/os-release; then
    use rusticl need_rusticl
    need_packages bubblewrap
    if bwrap --dev-bind / / true 2>/dev/null; then
        use rusticl-new need_newer_rusticl
    else
        leave_out "bwrap may not make a namespace here" "the newer Mesa"
    fi
    if [[ $is_x86 ]]; then
        one_at_a_time "$CACHE/ocloc.lock" need_ocloc
        options+=(--ocloc "$CACHE/drivers/ocloc")
    fi
else
    leave_out "this is not Debian" "Mesa and Intel's GPU compiler"
fi

if [[ " $* " == *" --full "* ]]; then
    export CLQ_TEST_EVERY_PROGRAM=1
    build all
    [[ -f $CACHE/stages/wanted ]] || python_in peers scripts/kernel_checks/store_stages.py "$CACHE/stages"
    touch "$CACHE/stages/wanted"
    options+=(--stages "$CACHE/stages")
fi

CLQ_TUNING_DIR='' CLQ_KERNEL_CACHE_DIR='' python3 -B -m scripts.kernel_checks --build "$BUILD" --clang "clang-$llvm" --ptxas "$ptxas" \
    --oclgrind-clang "clang-$oclgrind_llvm" --pocl-tests "$POCL_TEST" "${options[@]}" "$@"
