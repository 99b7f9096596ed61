name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        script: [.ci/run, .ci/full]
    runs-on: ubuntu-latest
    # Ubuntu has Chromium only as a snap, and the scripts install Debian's packages.
    container: node:22-bookworm
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Install the minimum Rust version
        run: |
          source scripts/lib/setup.sh
          use_rustup_toolchain
          echo "RUSTUP_TOOLCHAIN=$RUSTUP_TOOLCHAIN" >> "$GITHUB_ENV"
        shell: bash
      # For the lavapipe that has cooperative matrices.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ${{ matrix.script }}
