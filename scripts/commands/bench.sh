# bench [NAME [ARG...]] time clquant beside its peers: every comparison in bench/, or one
build product
cd "$ROOT"

# bench/compare_NAME.sh, where there is one, installs that comparison's peers.
compare() {
    # shellcheck source=/dev/null
    [[ ! -f bench/compare_$1.sh ]] || source "bench/compare_$1.sh"
    python_in peers -m "bench.compare_$1" "${@:2}"
}

mapfile -t comparisons < <(basename -s .py bench/compare_*.py | sed 's/^compare_//')
if (($#)); then
    [[ -f bench/compare_$1.py ]] || die "no comparison '$1'; they are: ${comparisons[*]}"
    compare "$@"
else
    for comparison in "${comparisons[@]}"; do
        compare "$comparison"
    done
fi
