# shellcheck shell=bash
# Functions that install what a script needs and is missing. Sourcing this file also makes the shell
# strict and moves it to the repository's root. Messages go to standard error.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
MINIMUM_RUST=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
# Downloaded tools, which every clone shares.
TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/wgpu-attention
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin

has() { command -v "$1" >/dev/null; }

fail() {
    echo "error: $*" >&2
    exit 1
}

# at_least FOUND WANTED, for version numbers.
at_least() { printf '%s\n' "$2" "$1" | sort --version-sort --check=quiet; }

# alone COMMAND...: steps may run side by side, but only one installs at a time.
alone() {
    mkdir -p "$TOOLS"
    (flock 9 && "$@") 9>"$TOOLS/installing"
}

apt_get() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@")
    if ((EUID == 0)); then
        "${command[@]}" >&2
    elif has sudo; then
        sudo "${command[@]}" >&2
    else
        echo "There is no sudo, so su asks for root's password to run: apt-get $*" >&2
        su root -c "${command[*]}" >&2
    fi
}

update_apt_once() {
    [[ -n ${apt_is_updated:-} ]] || alone apt_get update || echo "Going on with the old package lists." >&2
    apt_is_updated=yes
}

# Installs Debian packages. Other systems have other names for them, and are left alone.
need_packages() {
    has apt-get || return 0
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    update_apt_once
    alone apt_get install -y --no-install-recommends "${missing[@]}" ||
        fail "could not install packages. As root, run: apt-get install ${missing[*]}"
}

# Mesa has the drivers for AMD and Intel GPUs, and lavapipe for machines with no GPU.
need_vulkan() { need_packages libvulkan1 mesa-vulkan-drivers; }

rust_version() { cargo --version 2>/dev/null | cut -d ' ' -f 2; }

# Keeps the machine's toolchain if it is new enough, and never changes rustup's default.
need_rust() {
    has cc || need_packages gcc libc6-dev
    if at_least "$(rust_version)" "$MINIMUM_RUST"; then
        return
    elif ! has cargo && at_least "$(debian_rust_version)" "$MINIMUM_RUST"; then
        need_packages ca-certificates cargo-web rustfmt-web rust-web-clippy
    else
        use_rustup_toolchain
    fi
}

# For checks whose outcome depends on the compiler's version.
need_minimum_rust() {
    need_rust
    [[ $(rust_version) == "$MINIMUM_RUST".* ]] || use_rustup_toolchain
}

# Debian's `cargo` is as old as the release, but `cargo-web` follows Rust.
debian_rust_version() {
    has apt-get || return 0
    update_apt_once
    LC_ALL=C apt-cache policy cargo-web | sed -n 's/ *Candidate: \([0-9.]*\).*/\1/p'
}

use_rustup_toolchain() {
    if ! has rustup; then
        need_packages ca-certificates curl
        curl --proto '=https' -fsS https://sh.rustup.rs |
            sh -s -- -y --no-modify-path --default-toolchain none >&2
    fi
    export RUSTUP_TOOLCHAIN=$MINIMUM_RUST
    rustup which cargo &>/dev/null ||
        alone rustup toolchain install "$MINIMUM_RUST" --profile minimal -c clippy -c rustfmt >&2
    PATH=$(dirname "$(rustup which cargo)"):$PATH
}

# conda_prefix NAME ARGUMENT...: makes $TOOLS/NAME from conda-forge's packages, once.
conda_prefix() {
    local prefix=$TOOLS/$1
    [[ ! -e $prefix/complete ]] || return 0
    has micromamba || fail "this needs micromamba, to install ${*:2} from conda-forge"
    rm -rf "$prefix"
    alone micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "${@:2}" >&2
    touch "$prefix/complete"
}

# Selects the lavapipe of Mesa 26, which has cooperative matrices.
use_new_lavapipe() {
    need_packages libvulkan1
    conda_prefix lavapipe-26 'mesa-lavapipe=26'
    VK_ICD_FILENAMES=$(echo "$TOOLS"/lavapipe-26/share/vulkan/icd.d/lvp_icd.*.json)
    export VK_ICD_FILENAMES WGPU_BACKEND=vulkan
    unset VK_DRIVER_FILES
}

# Most tests compile a shader to run it for a moment, so Mesa's drivers for CPUs need not optimise it.
# Set but empty, the variable keeps them as users have them.
compile_shaders_quickly() { export GALLIVM_PERF=${GALLIVM_PERF-nopt}; }

# Puts the toolchain for WebAssembly first on the path. Its version is fixed, since the npm package's
# build uses unstable flags.
need_wasm_rust() {
    local target=wasm32-unknown-unknown version=1.96.0
    need_rust
    if has micromamba; then
        conda_prefix rust-wasm-$version --no-deps rust=$version rust-src=$version \
            "rust-std-$(rustc --print host-tuple)=$version" rust-std-$target=$version
        PATH=$TOOLS/rust-wasm-$version/bin:$PATH
    else
        has rustup || use_rustup_toolchain
        alone rustup toolchain install $version --profile minimal -c clippy -c rust-src -t $target >&2
        PATH=$(dirname "$(rustup which --toolchain $version cargo)"):$PATH
    fi
}

WASM_TARGET_DIR=$CARGO_TARGET_DIR/web

# wasm_cargo COMMAND ARGUMENT...: cargo for WebAssembly. The toolchain is another one, so it gets a shell
# and a target folder of its own.
wasm_cargo() (
    need_wasm_rust
    # web-sys keeps WebGPU behind this flag.
    RUSTFLAGS="${RUSTFLAGS:-} --cfg=web_sys_unstable_apis" CARGO_TARGET_DIR=$WASM_TARGET_DIR \
        cargo "$1" --locked --target wasm32-unknown-unknown "${@:2}"
)

# bind_wasm PROFILE LIBRARY FOLDER: puts a module that has been built into the folder, with its JavaScript.
bind_wasm() {
    need_rust
    unoptimised run --quiet --package bind-wasm -- "$WASM_TARGET_DIR/wasm32-unknown-unknown/$1/$2.wasm" "$3"
}

# Installs the npm packages of the checks, and a Node.js that is new enough for them.
need_npm_packages() {
    if ! at_least "$(node --version 2>/dev/null)" v20.19; then
        conda_prefix node-22 nodejs=22
        PATH=$TOOLS/node-22/bin:$PATH
    fi
    [[ node_modules/.package-lock.json -nt package-lock.json ]] || alone npm ci --no-audit --no-fund >&2
}

# One file at a time, since a software adapter takes every core.
node_tests() { node --test --test-reporter=spec --test-concurrency=1 "$@"; }

need_chromium() { [[ -n ${CHROMIUM:-} ]] || has chromium || need_packages chromium fonts-dejavu-core; }

# python_environment NAME PACKAGE...: puts $TOOLS/NAME, with these packages, first on the path.
python_environment() {
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
    [[ -x $TOOLS/$1/bin/pip ]] || python3 -m venv "$TOOLS/$1"
    PATH=$TOOLS/$1/bin:$PATH
    pip install --quiet "${@:2}" >&2
}

# Puts a Python with PyTorch first on the path. PyPI's PyTorch would bring gigabytes of CUDA with it.
need_torch() {
    conda_prefix torch-2.14 python=3.13 pytorch-cpu=2.14.1 pip
    PATH=$TOOLS/torch-2.14/bin:$PATH
    alone pip install --quiet --no-compile --root-user-action ignore \
        transformers==5.27.1 maturin==1.17.3 pytest==9.2.0 mypy==2.5.0 >&2
}

# use_python_package PROFILE: builds the package, and lets Python find it. The environment is left
# alone, since every clone shares it.
use_python_package() {
    export PYTHONPATH=$CARGO_TARGET_DIR/python/$1
    rm -rf "$PYTHONPATH"
    pip install --quiet --no-build-isolation --no-deps --root-user-action ignore --target "$PYTHONPATH" \
        --config-settings "build-args=--profile $1" ./bindings/python
}

# Every test run selects the same packages and features, so that all of them share one build. The
# examples of whole models have many dependencies, and steps of their own.
cargo_test() {
    cargo test --locked --workspace --exclude='*-example' --exclude=example-support \
        --features wgpu-attention/cli "$@"
}

# named_tests BINARY NAME... [FLAG...]: runs the tests whose names have one of these parts. Cargo
# would pass if a name had gone out of use, so each must match a test.
named_tests() {
    local binary=$1 listed name
    shift
    listed=$(cargo_test --test "$binary" -- --list "$@")
    for name; do
        [[ $name == -* ]] || grep -q "$name.*: test$" <<<"$listed" || fail "no test of $binary is named like $name"
    done
    cargo_test --test "$binary" -- "$@"
}

# unoptimised COMMAND ARGUMENT...: cargo, for builds that share nothing with the tests and run briefly.
unoptimised() { cargo "$1" --locked --profile unoptimised "${@:2}"; }

# everything COMMAND ARGUMENT...: clippy, rustdoc and check select the same, and so share one build.
everything() { unoptimised "$1" --workspace --all-features "${@:2}"; }

# Vectors that between them have each position scheme, each walk over keys and each element type.
export SOME_CASES=t5_small_encoder,alibi_mpt,shaw_vits,xl_xlnet_causal,bigbird_textbook,longformer_dilated,half,cache,dense_nan,sinks,swin_shifted,deberta_v3,custom_forgetting,paged

# Those vectors, and tests that between them run each shader of the layers, all in both passes.
some_device_tests() {
    WGPU_ATTENTION_CASES=${WGPU_ATTENTION_CASES-$SOME_CASES} named_tests device \
        vectors::fused_kernel vectors::staged_kernel vectors::gradients_match not_finite::vectors \
        layers::vectors::in_the layers::merge::into_half_precision \
        layers::whole::half_precision layers::whole::prompts_of_different_lengths \
        serving::layers::prompts_and_single serving::saved::version_1 layers::gradients::vectors
}
