# Installs other vendors' OpenCL drivers into the cache, where no program finds them unasked.
# Each gets a script, $CACHE/drivers/NAME, that runs a command with that driver alone.
# shellcheck shell=bash

POCL_VERSION=7.1
INTEL_VERSION=2026
NEWER_DEBIAN=trixie

# write_launcher NAME WORD...: the words come before the command.
write_launcher() {
    mkdir -p "$CACHE/drivers"
    local draft=$CACHE/drivers/.$1.$$
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$draft"
    chmod +x "$draft"
    mv "$draft" "$CACHE/drivers/$1"
}

# Lists that are missing or old name packages that the mirror no longer has.
need_package_lists() {
    ((EUID != 0)) || one_at_a_time "$CACHE/apt.lock" apt-get -qq update >&2
}

# unpack_packages FOLDER APT_ARGUMENT...: unpacks what apt would install, and installs nothing.
unpack_packages() {
    local folder=$1 archive
    shift
    mkdir -p "$folder/archives/partial"
    apt-get -qq -o "Dir::Cache::archives=$folder/archives" -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)" \
        install -y --download-only --reinstall --no-install-recommends "$@" >&2 || die "cannot download ${*: -1}"
    for archive in "$folder"/archives/*.deb; do
        dpkg-deb -x "$archive" "$folder"
    done
    rm -r "$folder/archives"
}

# need_unpacked NAME SUITE PACKAGE...: a whole /usr of one Debian release in $CACHE/NAME, with the packages in it.
need_unpacked() {
    local folder=$CACHE/$1 suite=$2 mirror
    shift 2
    [[ $(cat "$folder/wanted" 2>/dev/null) == "$suite $*" ]] && return
    echo "dev: unpacking $* of Debian $suite into $folder" >&2
    need_package_lists
    rm -rf "$folder"
    mkdir -p "$folder/apt/lists/partial"
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -1)
    [[ $mirror ]] || die "this needs Debian, with its package lists: run apt-get update"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$folder/apt/sources.list"
    touch "$folder/apt/status"
    local apt=(-o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o "Dir::State::lists=$folder/apt/lists" -o "Dir::State::status=$folder/apt/status" -o "Dir::Cache=$folder/apt"
        -o "APT::Sandbox::User=$(id -un)")
    apt-get -qq "${apt[@]}" update >&2 || die "cannot read the package list of Debian $suite"
    unpack_packages "$folder" "${apt[@]}" "$@"
    rm -r "$folder/apt"
    echo "$suite $*" >"$folder/wanted"
}

need_current_pocl() {
    need_conda pocl "pocl-cpu=$POCL_VERSION" || die "PoCL $POCL_VERSION could not be installed from conda-forge"
    write_launcher pocl env "OCL_ICD_VENDORS=$CACHE/pocl/etc/OpenCL/vendors"
}

need_intel_runtime() {
    need_conda intel "intel-opencl-rt=$INTEL_VERSION" || die "Intel's runtime could not be installed from conda-forge"
    write_launcher intel env "OCL_ICD_VENDORS=$CACHE/intel/etc/OpenCL/vendors"
}

# The system's own Mesa. Its processor poses as a GPU, so that the GPU variants are chosen.
need_rusticl() {
    local folder=$CACHE/rusticl libraries
    libraries=$folder/usr/lib/$(uname -m)-linux-gnu
    if [[ ! -f $folder/wanted ]]; then
        need_package_lists
        # Mesa looks for its built-in functions and headers at fixed paths.
        # shellcheck disable=SC2046
        need_packages $(apt-cache depends mesa-opencl-icd | sed -n 's/^ *Depends: \(libclc.*\|libclang.*\)/\1/p')
        unpack_packages "$folder" mesa-opencl-icd
        touch "$folder/wanted"
    fi
    write_launcher rusticl env "OCL_ICD_VENDORS=$folder/etc/OpenCL/vendors/rusticl.icd" "LD_LIBRARY_PATH=$libraries" \
        RUSTICL_ENABLE=llvmpipe LP_CL=1 RUSTICL_DEVICE_TYPE=gpu
}

# A newer Mesa needs its own C library, so the command runs with that release's /usr in place of the system's.
need_newer_rusticl() {
    local folder=$CACHE/rusticl-new
    need_unpacked rusticl-new "$NEWER_DEBIAN" mesa-opencl-icd ocl-icd-libopencl1 libjansson4 libpcre2-8-0
    write_launcher rusticl-new env "OCL_ICD_VENDORS=$folder/etc/OpenCL/vendors/rusticl.icd" RUSTICL_ENABLE=llvmpipe \
        RUSTICL_DEVICE_TYPE=gpu bwrap --dev-bind / / --ro-bind "$folder/usr" /usr --die-with-parent
}

# Intel's offline compiler for its GPUs. Older releases of Debian keep it in the driver's package.
need_ocloc() {
    local folder=$CACHE/ocloc package=intel-ocloc libraries
    libraries=$folder/usr/lib/x86_64-linux-gnu
    if [[ ! -f $folder/wanted ]]; then
        need_package_lists
        [[ $(apt-cache show "$package" 2>/dev/null) ]] || package=intel-opencl-icd
        unpack_packages "$folder" "$package"
        touch "$folder/wanted"
    fi
    write_launcher ocloc env "LD_LIBRARY_PATH=$libraries:$libraries/intel-opencl" \
        "$(find "$folder/usr/bin" -type f -name 'ocloc*' -print -quit)"
}
