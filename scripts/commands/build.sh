# build [TARGET...]     build the library and build/clquant
build "${@:-product}"
