# demo [MODEL]          quantize a model (by default a small random Llama); --calibrated: a real one, with and without data
if [[ ${1:-} == --calibrated ]]; then
    (($# <= 2)) || die "demo takes one model: a folder, or ORG/NAME on the Hugging Face hub"
    build product
    python_in newest "$ROOT/scripts/demo_calibrated.py" "$BUILD/demo" "${@:2}"
    exit
fi
(($# <= 1)) || die "demo takes one model: a folder, a safetensors file, or ORG/NAME in the Hugging Face cache"
build product
demo=$BUILD/demo
model=${1:-$demo/model}
mkdir -p "$demo/model"
if (($# == 0)) && [[ ! -s $model/config.json ]]; then
    echo "dev: making a Llama-shaped model of random weights in $model" >&2
    "${CC:-cc}" -O2 -o "$demo/make_model" "$ROOT/scripts/make_demo_model.c"
    "$demo/make_model" "$model"
fi

for scheme in mxfp4 mxfp8; do
    printf '\n$ clquant quantize %q -o %q --scheme %s --force\n' "$model" "$demo/$scheme" "$scheme"
    "$BUILD/clquant" quantize "$model" -o "$demo/$scheme" --scheme "$scheme" --force
done
echo
echo "The very first run on a machine also compiles the kernels; later ones are faster."
