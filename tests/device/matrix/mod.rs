//! The kernels on cooperative matrices. `.ci/run matrix` runs these on a driver that has them.

mod backward;
mod forward;
mod layers;

use std::sync::LazyLock;

use pollster::block_on;
use proptest::prelude::*;
use wgpu_attention::case::Case;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, HostTensor, Input, Pattern, Tiling, wgpu,
};

use crate::drawn::{Drawn, Part, calls};
use crate::support::noise;

pub(crate) static AUTO: LazyLock<Engine> = LazyLock::new(|| {
    #[expect(unsafe_code, reason = "wgpu has no other way to enable cooperative matrices")]
    // SAFETY: only the crate's own shaders use them.
    let consent = unsafe { wgpu::ExperimentalFeatures::enabled() };
    block_on(Engine::open_with_matrices(consent)).unwrap()
});

/// The matrix tiling, in this configuration.
fn pinned(configuration: &str) -> Engine {
    let profile = AUTO.profile().with("matrix", 1024, configuration);
    AUTO.with_profile(&profile).unwrap().with_tiling(Tiling::Matrix)
}

/// A window and global tokens, on grouped heads and at lengths that fill no tile.
fn sparse_call(head_size: usize) -> (Attention, Arrays<'static>) {
    let [k, v] = [2, 3].map(|seed| halves(&[2, 131, head_size], seed));
    let pattern = Pattern::window(20, 9) | Pattern::global([3, 77, 100]);
    (Attention::new().pattern(pattern), Arrays::new(halves(&[4, 70, head_size], 1), k, v))
}

fn halves(shape: &[usize], seed: u64) -> HostTensor<'static> {
    HostTensor::from(noise(shape, seed)).cast(Element::F16)
}

/// The vectors of these folders, with their heads in f16. `WGPU_ATTENTION_CASES` keeps the files
/// whose names start with one of its prefixes.
fn rounded_vectors(folders: &[&str], mut check: impl FnMut(&str, &Case, Arrays<'_>)) {
    let prefixes = std::env::var("WGPU_ATTENTION_CASES").unwrap_or_default();
    let vectors = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vectors");
    for entry in folders.iter().flat_map(|folder| vectors.join(folder).read_dir().unwrap()) {
        let (name, path) =
            entry.map(|entry| (entry.file_name().into_string().unwrap(), entry.path())).unwrap();
        if prefixes.split(',').any(|prefix| name.starts_with(prefix)) {
            let case = Case::from_bytes(&std::fs::read(path).unwrap()).unwrap();
            let heads =
                [Input::Q, Input::K, Input::V, Input::QGlobal, Input::KGlobal, Input::VGlobal];
            let arrays = case.arrays().map(|input, array| {
                if heads.contains(&input) { array.cast(Element::F16) } else { array.clone() }
            });
            check(&name, &case, arrays);
        }
    }
}

fn calls_on_matrices() -> impl Strategy<Value = Drawn> {
    on_matrices(calls())
}

fn on_matrices(calls: impl Strategy<Value = Drawn>) -> impl Strategy<Value = Drawn> {
    calls.prop_filter("few rows take another kernel", |drawn| drawn.variant.has_many_rows).prop_map(
        |mut drawn| {
            drawn.variant.elements = (Element::F16, Element::F16);
            // Lists only add shaders of another kernel, which take long to compile.
            drawn.parts.retain(|part| !matches!(part, Part::Random(_, 1)));
            drawn
        },
    )
}
