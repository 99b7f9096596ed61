//! What a layer's forward pass leaves for its backward pass, which recomputes all else.

use std::sync::Arc;

use super::call::Operands;
use super::{Layer, LayerBackwardPlan, LayerCall, LayerGradients, LayerPlan, backward};
use crate::error::{Error, Result};
use crate::ops::LinearWeights;
use crate::runtime::{Commands, Intact, View};

#[derive(Clone, Debug)]
pub(crate) struct SavedLayer {
    layer: Layer,
    weights: Vec<LinearWeights>,
    norms: Option<[View; 2]>,
    operands: Operands<View>,
    intact: Arc<Intact>,
}

impl LayerPlan {
    pub(crate) fn saving(&self, call: LayerCall<'_, View>) -> Result<(Commands, SavedLayer)> {
        let (all, operands) = (&self.projections, call.operands.clone());
        backward::check::call(&all.layer, !all.linears.is_empty(), &operands, &call.cache)?;
        for (name, tokens) in operands.read() {
            if operands.output.may_overlap(tokens) {
                let expected =
                    format!("no overlap with {name}, which a backward pass needs intact");
                return Err(Error::buffer(
                    "output",
                    expected,
                    format!("{:?}", operands.output.layout()),
                ));
            }
        }
        let (commands, intact) = (self.commands(call)?, all.runtime.keep_intact(operands.read()));
        let written = operands.written().map(|(_, view)| view.clone()).collect();
        let commands = all.runtime.noting_writes(commands, written, Some(intact.clone()));
        let weights = all.linears.iter().map(|linear| linear.weights.clone()).collect();
        Ok((
            commands,
            SavedLayer {
                layer: all.layer.clone(),
                weights,
                norms: all.norms.clone(),
                operands,
                intact,
            },
        ))
    }
}

impl LayerBackwardPlan {
    pub(crate) fn after(
        &self,
        saved: &SavedLayer,
        gradients: &LayerGradients<View>,
    ) -> Result<Commands> {
        let own = self.projections.linears.iter().flat_map(|linear| linear.weights.named());
        let found = if saved.layer != self.projections.layer {
            "one of another Layer"
        } else if saved.norms != self.projections.norms
            || !own.eq(saved.weights.iter().flat_map(LinearWeights::named))
        {
            "one with other weights"
        } else {
            return Ok(self.commands(&saved.operands, gradients)?.in_turn(saved.intact.clone()));
        };
        Err(Error::value(
            "saved",
            "a forward pass of the layer that this pass was planned for",
            found,
        ))
    }
}
