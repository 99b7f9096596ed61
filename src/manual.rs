//! Runs the examples of the manual's pages as doctests.

#[doc = include_str!("../docs/tutorial.md")]
struct Tutorial;

#[doc = include_str!("../docs/patterns.md")]
struct Patterns;

#[doc = include_str!("../docs/selection.md")]
struct Selection;

#[doc = include_str!("../docs/positions.md")]
struct Positions;

#[doc = include_str!("../docs/custom.md")]
struct Custom;

#[doc = include_str!("../docs/layers.md")]
struct Layers;

#[doc = include_str!("../docs/weights.md")]
struct Weights;

#[doc = include_str!("../docs/rotary.md")]
struct Rotary;

#[doc = include_str!("../docs/caches.md")]
struct Caches;

#[doc = include_str!("../docs/merging.md")]
struct Merging;

#[doc = include_str!("../docs/serving.md")]
struct Serving;

#[doc = include_str!("../docs/training.md")]
struct Training;

#[doc = include_str!("../docs/fine-tuning.md")]
struct FineTuning;

#[doc = include_str!("../docs/application.md")]
struct Application;

#[cfg(feature = "profile")]
#[doc = include_str!("../docs/tuning.md")]
struct Tuning;
