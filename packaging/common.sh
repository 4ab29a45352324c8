# What the packaging scripts share.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
version=$(sed -n 's/^project(gpud VERSION \([0-9.]*\).*/\1/p' "$root/CMakeLists.txt")
machine=$(uname -m)
release=${GPUD_RELEASE_DIR:-$root/build/release}
dist=$root/build/dist
toolchain=$release/toolchain
tree=$release/tree
tools=$toolchain/bin/$machine-conda-linux-gnu

umask 022

# A release is the same whatever the caller's settings.
use_toolchain() {
    unset CFLAGS CPPFLAGS ASMFLAGS LDFLAGS CPATH LIBRARY_PATH PKG_CONFIG_PATH PYTHONPATH \
        CUDA_HOME CUDA_PATH NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS
    export PATH=$toolchain/bin:$PATH NVCC_CCBIN=$tools-g++
    export PKG_CONFIG_LIBDIR=$toolchain/lib/pkgconfig
}

say() { printf 'package: %s\n' "$*" >&2; }
die() { say "$@"; exit 1; }

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || die "$1 failed:"$'\n'"$output"
}
