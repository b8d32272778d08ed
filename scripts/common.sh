# shellcheck shell=bash
# Functions that the other scripts source: they install packages, find CUDA, and configure and run the build. They print
# their progress on standard error, so that standard output is left to the calling script. If a required step fails,
# they exit with status 3, which is also what `verbatim` returns when the machine lacks something.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

say() { echo "set-up: $*" >&2; }

# Installs those of the named Debian packages that are missing.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian, so these must be installed already: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2 || say "the package lists could not be updated; trying with the old ones"
  if ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2; then
    say "that failed. As root, run: apt-get install ${missing[*]}"
    exit 3
  fi
}

# from_conda_forge FOLDER PACKAGE... deletes the folder, and installs the packages into it from conda-forge. It returns
# 1 if that fails, or if neither micromamba nor conda is on PATH.
from_conda_forge() {
  local conda
  conda=$(command -v micromamba || command -v conda) || return 1
  say "installing $2 from conda-forge into ${1#"$root/"}/"
  rm -rf "$1"
  "$conda" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2 && return
  rm -rf "$1"
  say "that failed"
  return 1
}

# Whether $1 is an nvcc of release 12.2 or later.
usable_nvcc() {
  [[ $("$1" --version 2>/dev/null) =~ release\ ([0-9]+)\.([0-9]+) ]] &&
    ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 1202))
}

# Prints the path of nvcc. If the machine has no usable one, it installs one into .cuda/. It prints nothing if that
# fails too.
find_nvcc() {
  local nvcc
  for nvcc in "${CUDACXX:-}" "$(command -v nvcc)" "$root/.cuda/bin/nvcc"; do
    if usable_nvcc "$nvcc"; then
      echo "$nvcc"
      return
    fi
  done
  if from_conda_forge "$root/.cuda" cuda-nvcc-tools cuda-version=13 cuda-nvcc-dev_linux-64 cuda-nvvm-impl cuda-cudart-dev \
    cuda-driver-dev_linux-64; then
    say "NVIDIA's licence applies to what is in .cuda/"
    echo "$root/.cuda/bin/nvcc"
  fi
}

# Prints the CMake option that selects the nvcc at $1, or the one that turns CUDA off if $1 is empty.
cuda_option() { if [[ -n $1 ]]; then echo "-DCMAKE_CUDA_COMPILER=$1"; else echo -DVERBATIM_CUDA=OFF; fi; }

need_build_packages() {
  need_packages g++ cmake ninja-build ccache pkgconf libibverbs-dev librdmacm-dev ibverbs-providers libboost1.81-dev \
    libcli11-dev libcsv-dev libfmt-dev libicu-dev libyaml-cpp-dev nlohmann-json3-dev zlib1g-dev
}

# configure [CMAKE_OPTION...] runs CMake for build/. The file build/configured-with records the checkout's path and the
# nvcc in use. If either has changed, the configuration starts afresh. If neither has and no option is given, CMake is
# not run.
configure() {
  need_build_packages
  local nvcc stamp="$root/build/configured-with" options=("$@")
  nvcc=$(find_nvcc)
  [[ -n $nvcc ]] || say "no nvcc 12.2 or later, micromamba or conda is on PATH: building without CUDA"
  if [[ ! -f $stamp || $(<"$stamp") != "$root $nvcc" ]]; then
    options=(--fresh -DVERBATIM_TESTS=OFF "$@" "$(cuda_option "$nvcc")")
  fi
  ((${#options[@]} > 0)) || return 0
  (cd "$root" && cmake --preset default --log-level=WARNING "${options[@]}" >&2) || exit 3
  echo "$root $nvcc" >"$stamp"
}

# build [TARGET...] builds the targets in build/, or everything if none is named.
build() { ninja -C "$root/build" "$@" >&2 || exit 3; }

# build_sanitized TARGET... builds in build/sanitized/, under ASan and UBSan, for the fuzzers and the quick tests.
build_sanitized() {
  need_test_packages
  need_packages clang-16 libclang-rt-16-dev llvm-16 # llvm-16 has the symbolizer for stack traces
  local flags=(-O1 -gline-tables-only -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS "-fsanitize=address,undefined,fuzzer-no-link"
    -fno-sanitize-recover=all -Xclang -fno-pch-timestamp)
  (cd "$root" && cmake --preset default -B build/sanitized --log-level=WARNING --no-warn-unused-cli \
    -DCMAKE_CXX_COMPILER=clang++-16 -DCMAKE_CXX_FLAGS_RELEASE="${flags[*]}" -DVERBATIM_SANITIZED=ON -DVERBATIM_INSTALL=OFF \
    "$(cuda_option "$(find_nvcc)")" >&2) || exit 3
  ninja -C "$root/build/sanitized" "$@" >&2 || exit 3
}

# Installs the independent programs that the tests run under the emulator or check its output with, such as perftest and
# tshark. The newer versions from conda-forge and the QEMU guest are optional: without them, their tests are skipped.
install_judges() {
  need_packages ibverbs-utils rdmacm-utils perftest ucx-utils openmpi-bin python3-pyverbs python3-scapy iproute2 tshark gdb \
    chromium fonts-dejavu-core python3-jsonschema python3-yaml groff-base pciutils hwloc-nox infiniband-diags
  "$root/scripts/guest" --prepare || say "that failed; the tests against soft-RoCE will be skipped"
  [[ -x $root/build/rdma-core/bin/rping ]] || from_conda_forge "$root/build/rdma-core" rdma-core ||
    say "the tests on the current rdma-core will be skipped"
  local mpi
  for mpi in openmpi mpich; do
    [[ -x $root/build/$mpi/bin/mpiexec ]] || from_conda_forge "$root/build/$mpi" "$mpi>=5" "ucx>=1.22" ||
      say "the tests on the current $mpi and UCX will be skipped"
  done
}

need_test_packages() {
  need_build_packages
  need_packages libgtest-dev libgmock-dev libbenchmark-dev libopenmpi-dev valgrind
}

configure_with_tests() {
  need_test_packages
  configure -DVERBATIM_TESTS=ON "$@"
}
