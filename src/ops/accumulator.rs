//! Gradients are summed in f32. One that is stored in half precision is rounded once, at the end.

use super::Context;
use crate::error::{Error, Result};
use crate::runtime::{Commands, Named, Runtime, Scratch, Storage, Summation, View};
use crate::tensor::{Element, Layout};

/// Where the shares of one gradient are added up.
#[derive(Clone, Debug)]
pub(crate) struct Accumulator {
    runtime: Runtime,
    element: Element,
    /// From the gradient to f32, and back.
    widen: Summation,
    round: Summation,
}

impl Accumulator {
    pub(crate) fn new(context: &Context, name: &str, gradient: &Layout) -> Result<Self> {
        let (runtime, element) = (&context.runtime, gradient.element());
        element.check_float(name)?;
        let stored =
            if element == Element::F32 { Storage::FLOATS } else { Storage::quads(gradient) };
        Ok(Self {
            runtime: runtime.clone(),
            element,
            widen: Summation::new(runtime, stored, Storage::FLOATS)?,
            round: Summation::new(runtime, Storage::FLOATS, stored)?,
        })
    }

    /// The layout of the sums.
    pub(crate) fn layout(gradient: &Layout) -> Result<Layout> {
        match gradient.element() {
            Element::F32 => Ok(*gradient),
            _ => Layout::from_shape(Element::F32, gradient.shape()),
        }
    }

    /// The f32 tensor to add to: the gradient itself, or one in the scratch buffer of its name. It
    /// starts as the gradient if this `adds`, and otherwise as zeros.
    pub(crate) fn start(
        &self,
        commands: &mut Commands,
        (name, gradient): Named<'_>,
        adds: bool,
    ) -> Result<View> {
        let sums = self.sums((name, gradient))?;
        if !adds {
            Summation::of_floats(&self.runtime)?.clear(commands, (name, &sums))?;
        } else if self.element != Element::F32 {
            self.widen.copy(commands, gradient, (name, &sums))?;
        }
        Ok(sums)
    }

    /// Leaves the sums in the gradient.
    pub(crate) fn finish(&self, commands: &mut Commands, gradient: Named<'_>) -> Result<()> {
        match self.element {
            Element::F32 => Ok(()),
            _ => self.round.copy(commands, &self.sums(gradient)?, gradient),
        }
    }

    /// Zeroes the gradient itself.
    pub(crate) fn clear(&self, commands: &mut Commands, gradient: Named<'_>) -> Result<()> {
        self.round.clear(commands, gradient)
    }

    /// The tensor that [`start`](Self::start) returns.
    pub(crate) fn sums(&self, (name, gradient): Named<'_>) -> Result<View> {
        let element = gradient.layout().element();
        if element != self.element {
            return Err(Error::element(name, format!("{}, as planned", self.element), element));
        }
        Ok(match element {
            Element::F32 => gradient.clone(),
            _ => View::scratch(Scratch(name), Self::layout(gradient.layout())?),
        })
    }
}
