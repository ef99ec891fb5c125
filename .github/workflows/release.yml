# A tag such as v0.1.0 builds a wheel and an archive for each platform and attaches them to a
# draft release. Nothing goes to a registry.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # Static on Linux, so that one program suits every distribution.
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install the tools
        run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          rustup default stable
          python3 -m venv "$RUNNER_TEMP/tools"
          "$RUNNER_TEMP/tools/bin/pip" install --requirement packaging/requirements.txt
          echo "$RUNNER_TEMP/tools/bin" >>"$GITHUB_PATH"
      - name: Install musl
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "TARGET_CC=musl-gcc" >>"$GITHUB_ENV"
      - name: Build the wheel
        run: |
          tags=(--compatibility pypi)
          if [[ $RUNNER_OS == Linux ]]; then tags=(--compatibility manylinux2014 musllinux_1_1); fi
          maturin build --release --target "$TARGET" --out dist "${tags[@]}"
      - name: Check that it runs and has the tag's version
        run: |
          sump=(uvx --from dist/*.whl sump)
          "${sump[@]}" tools -- "${sump[@]}" fault none
          [[ $GITHUB_REF_TYPE != tag || $("${sump[@]}" --version) == "sump ${GITHUB_REF_NAME#v}" ]]
      - name: Pack the archive
        run: packaging/archive dist/*.whl dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- sump-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes sump-* SHA256SUMS
