# lint [--fix] [FILE...] clang-format, clang-tidy, ruff, mypy and the layer check
need_packages git clang-format clang-tidy
need_environment tools
build product
cd "$ROOT"

format_mode=(--dry-run --Werror) ruff_format=(--check) ruff_check=()
if [[ ${1:-} == --fix ]]; then
    format_mode=(-i) ruff_format=() ruff_check=(--fix)
    shift
fi

files_named() {
    git ls-files --cached --others --exclude-standard -- "${paths[@]}" | grep -E "\.($1)$" |
        while read -r file; do [[ ! -f $file ]] || echo "$file"; done || true
}

paths=("${@:-.}")
tools=$CACHE/tools/bin
failed=0
files_named 'c|h|cl' | xargs -r clang-format "${format_mode[@]}" || failed=1
files_named py | xargs -r "$tools/ruff" format -q "${ruff_format[@]}" || failed=1
files_named py | xargs -r "$tools/ruff" check -q "${ruff_check[@]}" || failed=1
files_named py | { grep -v '^tests/' || true; } | xargs -r "$tools/mypy" || failed=1
"$tools/python" scripts/check_layers.py || failed=1
files_named c | xargs -r -n 2 -P "$JOBS" clang-tidy --quiet -p "$BUILD" 2>&1 |
    { grep -vE '^[0-9]+ warnings? generated' || true; } || failed=1
((failed == 0)) || die "lint failed"
echo "lint: clean"
