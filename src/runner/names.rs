//! The handles for this version of wgpu, under their short names.

use super::wgpu;
use crate::handles;

/// The [runner](handles::Runner) on this version of wgpu.
#[derive(Clone, Copy, Debug)]
pub enum Wgpu {}

impl handles::Runner for Wgpu {
    type Encoder = wgpu::CommandEncoder;
}

/// Runs attention on one device. See [`handles::Engine`].
pub type Engine = handles::Engine<Wgpu>;
/// A strided view of a device buffer. See [`handles::Tensor`].
pub type Tensor = handles::Tensor<Wgpu>;
/// Inputs on the device. See [`handles::Tensors`].
pub type Tensors = handles::Tensors<Wgpu>;
/// A call that is ready to be recorded any number of times. See [`handles::Plan`].
pub type Plan = handles::Plan<Wgpu>;
/// Checked work that has not been put in an encoder yet. See [`handles::Recording`].
pub type Recording = handles::Recording<Wgpu>;
/// A recording that is being submitted in slices. See [`handles::Slices`].
pub type Slices = handles::Slices<Wgpu>;
/// What a forward pass leaves for its backward pass. See [`handles::Saved`].
pub type Saved = handles::Saved<Wgpu>;
/// The backward pass of a call. See [`handles::BackwardPlan`].
pub type BackwardPlan = handles::BackwardPlan<Wgpu>;
/// The keys and values of a fixed batch, for one layer. See [`handles::KvCache`].
pub type KvCache = handles::KvCache<Wgpu>;
/// The keys and values of many sequences, for all layers. See [`handles::PagedCache`].
pub type PagedCache = handles::PagedCache<Wgpu>;
/// The weights of a layer's projections. See [`handles::LayerWeights`].
pub type LayerWeights = handles::LayerWeights<Wgpu>;
/// A layer that is ready to be recorded. See [`handles::LayerPlan`].
pub type LayerPlan = handles::LayerPlan<Wgpu>;
/// What a layer's forward pass leaves for its backward pass. See [`handles::SavedLayer`].
pub type SavedLayer = handles::SavedLayer<Wgpu>;
/// The backward pass of a layer. See [`handles::LayerBackwardPlan`].
pub type LayerBackwardPlan = handles::LayerBackwardPlan<Wgpu>;
/// The weight and any bias of a linear map. See [`handles::LinearWeights`].
pub type LinearWeights = handles::LinearWeights<Wgpu>;
/// A linear map. See [`handles::Linear`].
pub type Linear = handles::Linear<Wgpu>;
/// Rotary embeddings, by themselves. See [`handles::Rotation`].
pub type Rotation = handles::Rotation<Wgpu>;
/// The RMS norm of each row. See [`handles::RmsNorm`].
pub type RmsNorm = handles::RmsNorm<Wgpu>;
/// A copy to another float type or other strides. See [`handles::Cast`].
pub type Cast = handles::Cast<Wgpu>;
/// The backward pass of a linear map or a norm. See [`handles::OperationBackward`].
pub type OperationBackward = handles::OperationBackward<Wgpu>;
/// Merges the results on two ranges of keys. See [`handles::Merge`].
pub type Merge = handles::Merge<Wgpu>;
/// What one call of a layer reads and writes. See [`handles::LayerCall`].
pub type LayerCall<'a, T> = handles::LayerCall<'a, T, Wgpu>;
