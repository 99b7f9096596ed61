//! Makes a call one node of burn's autodiff graph.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, NodeGuard, Ops, OpsKind};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, AutodiffBackend, Cube};

use crate::fusion::Resolve;
use crate::passes::{self, Saved};

/// burn fixes a node's number of parents at compile time. The most that a call has is `q`, `k` and
/// `v`, their global forms, Transformer-XL's three tensors, a bias and sinks.
pub(crate) const MOST_PARENTS: usize = 11;

#[derive(Debug)]
struct AttentionNode;

impl Backward<Cube, MOST_PARENTS> for AttentionNode {
    type State = Saved;

    fn backward(self, ops: Ops<Saved, MOST_PARENTS>, grads: &mut Gradients, _: &mut Checkpointer) {
        let grad_output = Cube::resolve(grads.consume::<Cube>(&ops.node));
        let gradients = passes::backward(&ops.state, &grad_output)
            .unwrap_or_else(|error| panic!("attention's backward pass failed: {error}"));
        for (parent, gradient) in ops.parents.into_iter().flatten().zip(gradients) {
            grads.register::<Cube>(parent.id, Cube::wrap(gradient));
        }
    }
}

/// `parents` are the inputs whose gradients `saved` computes, in its order.
pub(crate) fn track(
    output: FloatTensor<Cube>,
    parents: Vec<NodeGuard>,
    saved: Option<Saved>,
) -> FloatTensor<Autodiff<Cube>> {
    let constant = Autodiff::<Cube>::from_inner(output.clone());
    let Some(saved) = saved else { return constant };
    // burn leaves constants out of the graph, so one can fill the spare places.
    let mut parents = parents.into_iter();
    let parents = std::array::from_fn(|_| parents.next().unwrap_or_else(|| constant.node()));
    // No checkpointing strategy recomputes a compute-bound node, so this one serves for all.
    match AttentionNode.prepare::<NoCheckpointing>(parents).compute_bound().stateful() {
        OpsKind::Tracked(node) => node.finish(saved, output),
        OpsKind::UnTracked(node) => node.finish(output),
    }
}
