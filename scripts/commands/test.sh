# test [PATTERN]        build, and run the tests whose names match
if (($#)); then
    build product
    mapfile -t targets < <(grep -E "$1" "$BUILD/tests/names.txt")
    ((${#targets[@]})) || die "no test matches '$1'; they are: $(xargs <"$BUILD/tests/names.txt")"
    build "${targets[@]}"
else
    build all
fi
ctest --test-dir "$BUILD" --output-on-failure --no-tests=error -j "$JOBS" -R "${1:-.}"
