# shellcheck shell=bash
need_packages time
need_environment compressor

# The text's package is only unpacked, since installing it would start a dictionary server.
if [[ ! -f $CACHE/text/usr/share/dictd/devil.dict.dz ]]; then
    command -v apt-get >/dev/null || die "unpack Debian's dict-devil package into $CACHE/text"
    mkdir -p "$CACHE/text"
    (cd "$CACHE/text" && apt-get download -qq dict-devil && dpkg-deb -x dict-devil_*.deb .) >&2 ||
        die "cannot download dict-devil; run apt-get update first"
fi
