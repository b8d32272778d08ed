# Set the repository's variable VERBATIM_GIT to the git URL of Verbatim. No NIC, GPU or privilege is needed.
name: ci
on: [push, pull_request]
jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:12  # To test kernels, use an image with nvcc 12.2 or later
    steps:
      - name: Install packages
        run: >
          apt-get update && apt-get install -y --no-install-recommends ca-certificates git g++ cmake ninja-build pkgconf
          librdmacm-dev ibverbs-providers libboost1.81-dev libcli11-dev libfmt-dev libyaml-cpp-dev nlohmann-json3-dev
          libcsv-dev libicu-dev zlib1g-dev
      - uses: actions/checkout@v4
      - name: Build
        run: cmake -S . -B build -G Ninja -DVERBATIM_GIT="${{ vars.VERBATIM_GIT }}" && cmake --build build
      - name: Test
        run: ctest --test-dir build --output-on-failure --no-tests=error --output-junit results.xml
      - uses: actions/upload-artifact@v4
        if: failure()
        with: {name: results, path: build/results.xml}
