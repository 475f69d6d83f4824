# package [PYTEST...]   build a wheel and a .deb into dist/, and check every way of installing
need_packages "${BUILD_PACKAGES[@]}" git ccache dpkg-dev file groff-base python3-venv
need_environment package
cd "$ROOT"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The checks build the same sources several times, each in a folder "build" of its own copy.
export CC=${CC:-cc} CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_GENERATOR=Ninja SKBUILD_BUILD_DIR=build
export CCACHE_DIR=$work/ccache CCACHE_BASEDIR=${work%/*} CCACHE_NOHASHDIR=1

copy_sources() {
    mkdir "$1"
    git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$1"
}

# auditwheel adds Jansson and PCRE2, so that the wheel needs only the C library. Their licences go with them.
build_wheel() {
    copy_sources "$work/wheel"
    local library
    for library in libjansson4 libpcre2-8-0; do
        install -D -m 644 "/usr/share/doc/$library/copyright" "$work/licenses/$library"
    done
    python_in package -m pip wheel -q --no-deps -w "$work/plain" "$work/wheel" \
        -C "cmake.define.CLQUANT_BUNDLED_LICENSES=$work/licenses"
    PATH=$CACHE/package/bin:$PATH auditwheel repair -w dist "$work"/plain/*.whl 2>"$work/log" || die "$(<"$work/log")"
}

build_deb() {
    copy_sources "$work/deb"
    cmake -S "$work/deb" -B "$work/deb/build" --log-level=WARNING -DCLQUANT_TESTS=OFF -DCMAKE_INSTALL_PREFIX=/usr
    cmake --build "$work/deb/build"
    cpack --config "$work/deb/build/CPackConfig.cmake" -B "$work/packed"
    mv "$work"/packed/*.deb dist/
}

mkdir -p dist
rm -f dist/clquant-*.whl dist/clquant_*.deb
build_wheel
build_deb >"$work/log" 2>&1 || die "$(<"$work/log")"
ls dist/clquant*
copy_sources "$work/sources"
CLQUANT_SOURCES=$work/sources "$CACHE/package/bin/python" -m pytest tests/package "$@"
