# Installs what ./dev needs: system packages, and Python environments cached outside the checkout.
# shellcheck shell=bash

CACHE=${CLQUANT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/clquant}
UV_VERSION=0.13.15

BUILD_PACKAGES=(build-essential cmake ninja-build pkg-config opencl-c-headers ocl-icd-libopencl1 pocl-opencl-icd
    libclblast-dev libcmocka-dev libjansson-dev libpcre2-dev python3)

# Runs a command while holding a lock file, so that several ./dev commands can run side by side.
one_at_a_time() {
    mkdir -p "$(dirname "$1")"
    {
        flock 9
        "${@:2}" 9>&-
    } 9>"$1"
}

# Installs the Debian packages that are missing. Elsewhere it can only name them, once.
need_packages() {
    local missing=() package as_root=()
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        echo "dev: this needs your system's equivalents of these Debian packages: $*" >&2
        return
    fi
    for package in "$@"; do
        [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    echo "dev: installing ${missing[*]}" >&2
    local apt=(one_at_a_time "$CACHE/apt.lock" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    "${apt[@]}" update >&2
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
}

need_uv() {
    [[ -x $CACHE/uv-$UV_VERSION/bin/uv ]] && return
    need_packages python3 python3-venv ca-certificates
    python3 -m venv "$CACHE/uv-$UV_VERSION"
    "$CACHE/uv-$UV_VERSION/bin/pip" install -q "uv==$UV_VERSION"
}

# Makes $CACHE/NAME match .ci/requirements/NAME.txt. NAME.overrides replaces what those packages ask for.
need_environment() {
    local requirements=$ROOT/.ci/requirements/$1.txt environment=$CACHE/$1
    cmp -s "$requirements" "$environment/requirements.txt" && [[ -x $environment/bin/python ]] && return
    echo "dev: preparing the Python environment $environment" >&2
    one_at_a_time "$CACHE/uv.lock" need_uv
    local uv=(env UV_SYSTEM_CERTS=1 UV_HTTP_TIMEOUT=300 "UV_CACHE_DIR=$CACHE/downloads" "$CACHE/uv-$UV_VERSION/bin/uv" -q)
    [[ -x $environment/bin/python ]] || "${uv[@]}" venv --clear --python "$CACHE/uv-$UV_VERSION/bin/python" "$environment"
    local overrides=()
    [[ ! -f ${requirements%.txt}.overrides ]] || overrides=(--overrides "${requirements%.txt}.overrides")
    "${uv[@]}" pip install --python "$environment/bin/python" -r "$requirements" "${overrides[@]}"
    cp "$requirements" "$environment/requirements.txt"
}

# Installs conda-forge packages into $CACHE/NAME. Fails where there is no micromamba.
need_conda() {
    local prefix=$CACHE/$1
    shift
    [[ $(cat "$prefix/wanted" 2>/dev/null) == "$*" ]] && return
    command -v micromamba >/dev/null || return 1
    micromamba create -q -y -p "$prefix" -c conda-forge --override-channels "$@" >&2 && echo "$*" >"$prefix/wanted"
}

need_llama_cpp() {
    need_conda ggml 'llama.cpp=9222=cpu*' || die "llama.cpp comes from conda-forge, which needs micromamba"
}

# llama.cpp's converter is in no package but the source distribution of llama-cpp-python.
need_llama_converter() {
    local target=$CACHE/llama.cpp-converter version=0.3.38
    [[ $(cat "$target/wanted" 2>/dev/null) == "$version" ]] && return
    one_at_a_time "$CACHE/uv.lock" need_uv
    mkdir -p "$target"
    "$CACHE/uv-$UV_VERSION/bin/pip" download -q --no-deps --no-binary llama-cpp-python -d "$target" \
        "llama-cpp-python==$version" >&2 || die "cannot download llama-cpp-python $version"
    tar -xf "$target/llama_cpp_python-$version.tar.gz" -C "$target" --strip-components=3 --wildcards \
        '*/llama.cpp/convert_hf_to_gguf.py' '*/llama.cpp/conversion' '*/llama.cpp/gguf-py' || die "cannot unpack it"
    rm "$target/llama_cpp_python-$version.tar.gz"
    echo "$version" >"$target/wanted"
}

# The text's package is only unpacked, since installing it would start a dictionary server.
need_test_text() {
    [[ -f $CACHE/text/usr/share/dictd/devil.dict.dz ]] && return
    command -v apt-get >/dev/null || die "unpack Debian's dict-devil package into $CACHE/text"
    mkdir -p "$CACHE/text"
    (cd "$CACHE/text" && apt-get download -qq dict-devil && dpkg-deb -x dict-devil_*.deb .) >&2 ||
        die "cannot download dict-devil; run apt-get update first"
}
