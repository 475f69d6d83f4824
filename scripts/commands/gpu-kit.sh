# gpu-kit               make build/gpu-kit, a folder whose run.sh tests a GPU on a machine with no network
(($# == 0)) || die "gpu-kit takes no arguments"
build clquant_command calibrate_generated
kit=$BUILD/gpu-kit
rm -rf "$kit"
mkdir -p "$kit"/{bin,lib,libc}
cp "$ROOT/scripts/gpu_kit/run.sh" "$kit"
cp "$BUILD/clquant" "$BUILD/tests/calibrate_generated" "$kit/bin"
"${CC:-cc}" -O2 -DLAYERS=2 -o "$kit/bin/make_model" "$ROOT/scripts/make_demo_model.c"

# The C library goes in a folder of its own, since a driver may need the machine's newer one.
libc=$(ldd "$kit/bin/clquant" | awk '$1 == "libc.so.6" {print $3}')
cp "${libc%/*}"/{libc.so.6,libm.so.6,libdl.so.2,libpthread.so.0,librt.so.1} "$kit/libc"
cp "$(ldd "$kit/bin/clquant" | awk '$1 ~ /\/ld-/ {print $1}')" "$kit/libc/ld.so"
for library in $(ldd "$kit"/bin/* | awk '$2 == "=>" {print $3}' | sort -u) "$("${CC:-cc}" -print-file-name=libOpenCL.so.1)"; do
    [[ -e $kit/libc/${library##*/} ]] || cp "$library" "$kit/lib"
done

"$kit/run.sh" --device cpu --record
echo "Copy $kit ($(du -sh "$kit" | cut -f1)) to the machine, and run its run.sh there."
