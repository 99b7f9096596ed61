# shellcheck shell=bash
# Uses the crate as a stranger would, from a temporary folder outside the checkout.

# shellcheck source=setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

need_rust
need_vulkan
checkout=$PWD
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT

# check_command FLAG...: installs the command with these flags of `cargo install`, and runs it.
check_command() (
    cd "$outside"
    cargo install --locked --features cli --root installed "$@"
    installed/bin/wgpu-attention compare --lengths 64,128
)

# check_readme_example SOURCE...: runs the README's first Rust example in a new crate.
check_readme_example() (
    cargo new --vcs none "$outside/application"
    cd "$outside/application"
    awk '/^```rust/ { inside = 1; next } inside && /^```/ { exit } inside' \
        "$checkout/README.md" >src/main.rs
    grep -q 'fn main' src/main.rs || fail "the README's first Rust example is not a whole program"
    # The same versions, so that what has been built is used again.
    cp "$checkout/Cargo.lock" .
    cargo add wgpu-attention "$@"
    printf '%s\n' '[profile.unoptimised]' 'inherits = "dev"' 'debug = false' >>Cargo.toml
    cargo run --profile unoptimised
)
