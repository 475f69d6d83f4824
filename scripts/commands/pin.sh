# pin CHECKOUT          record a release's outputs, files and interface in tests/released
(($# == 1)) || die "name the checkout of a release"
[[ -x $1/build/clquant ]] || "$1/dev" build
python3 "$ROOT/tests/released/pin.py" "$1"
