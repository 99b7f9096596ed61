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
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/wgpu-attention
            target
          # The scripts choose the tools' versions and the builds' settings.
          key: ${{ matrix.script }}-${{ hashFiles('Cargo.toml', '**/Cargo.lock', 'scripts/lib/setup.sh', '.ci/steps/*') }}
      - run: ${{ matrix.script }}

  # The scripts are for Linux, so the other back ends get plain cargo.
  vectors:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, backend: metal }
          # It has no GPU, so its adapter is WARP.
          - { os: windows-latest, backend: dx12 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    defaults:
      run:
        # Naming it also makes a pipe fail when any of its commands does.
        shell: bash
    env:
      WGPU_BACKEND: ${{ matrix.backend }}
      # Otherwise wgpu falls back on FXC, which takes about a minute for each backward pass.
      WGPU_DX12_COMPILER: dxc
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        id: rust
        run: |
          rustup update stable --no-self-update
          rustup default stable
          echo "version=$(rustc --version | cut -d ' ' -f 2)" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            target
          key: ${{ matrix.os }}-${{ steps.rust.outputs.version }}-${{ hashFiles('Cargo.toml', 'Cargo.lock') }}
      - name: Install DXC
        if: matrix.backend == 'dx12'
        env:
          GH_TOKEN: ${{ github.token }}
        working-directory: ${{ runner.temp }}
        run: |
          gh release download v1.8.2505.1 --repo microsoft/DirectXShaderCompiler \
            --pattern dxc_2025_07_14.zip --output dxc.zip
          7z x dxc.zip -odxc
          cygpath --windows --absolute dxc/bin/x64 >> "$GITHUB_PATH"
      - name: Run the vectors
        run: |
          cargo test --locked --features case --test device -- vectors:: | tee test.log
          # cargo also succeeds when no test has that name.
          grep '^test result: ok\. [1-9]' test.log
