# python ENV ARG...     run Python in an environment of .ci/requirements, with the checkout's package
(($#)) || die "name an environment: $(basename -s .txt "$ROOT"/.ci/requirements/*.txt | xargs)"
build product
python_in "$@"
