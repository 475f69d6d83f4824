# kernels [--full] [PATTERN] run the kernels under Oclgrind and a current PoCL, and compile them for NVIDIA and AMD
LLVM_VERSION=15
POCL_VERSION=7.1
POCL_TEST=dispatch_context

need_packages python3 oclgrind
# Oclgrind reads only the bitcode of the LLVM that it was built with.
oclgrind_llvm=$(ldd "$(command -v oclgrind-kernel)" | sed -n 's/.*libLLVM[-.so]*\([0-9]\+\).*/\1/p' | head -1)
[[ $oclgrind_llvm ]] || die "cannot tell which LLVM Oclgrind uses"
# Register counts differ between compilers, so one version is used wherever it can be had.
llvm=$((oclgrind_llvm > LLVM_VERSION ? oclgrind_llvm : LLVM_VERSION))
need_packages "clang-$oclgrind_llvm" "clang-$llvm" "libclc-$llvm"
build product list_programs simulate
cd "$ROOT"

if ! ptxas=$(PATH=$PATH:/usr/local/cuda/bin command -v ptxas); then
    need_environment ptxas
    ptxas=$(find "$CACHE/ptxas" -type f -name ptxas -print -quit)
fi

pocl=()
if command -v micromamba >/dev/null; then
    need_conda pocl "pocl-cpu=$POCL_VERSION" || die "PoCL $POCL_VERSION could not be installed from conda-forge"
    pocl=(--pocl "$CACHE/pocl" --pocl-version "$POCL_VERSION" --pocl-tests "$POCL_TEST")
    if [[ " $* " == *" --full "* ]]; then build all; else build "$POCL_TEST"; fi
else
    echo "dev: there is no micromamba, so the checks on PoCL $POCL_VERSION are left out" >&2
fi

CLQ_TUNING_DIR='' python3 -B -m scripts.kernel_checks --build "$BUILD" --clang "clang-$llvm" --ptxas "$ptxas" \
    --oclgrind-clang "clang-$oclgrind_llvm" "${pocl[@]}" "$@"
