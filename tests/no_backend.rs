//! `cargo test --no-default-features --features wgpu-30 --test no_backend`, or with `wgpu-31`.

#[cfg(feature = "wgpu-31")]
use wgpu_attention::Engine;
use wgpu_attention::Error;
#[cfg(not(feature = "wgpu-31"))]
use wgpu_attention::wgpu30::Engine;

#[test]
fn opening_without_a_back_end_is_an_error() {
    for outcome in [Engine::open_blocking(), pollster::block_on(Engine::open_portable())] {
        let error = outcome.unwrap_err();
        assert!(matches!(error, Error::NoAdapter(_)), "{error}");
        assert!(error.to_string().contains("`backends`"), "{error}");
    }
}
