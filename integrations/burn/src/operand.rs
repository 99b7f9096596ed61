//! Takes burn's tensors apart into their data and their place in the autodiff graph.

use burn::backend::tensor::FloatTensor;
use burn::backend::wgpu::CubeTensor;
use burn::backend::{
    Autodiff, BackendTensor, Cube, DispatchAutodiffContext, DispatchTensor, DispatchTensorKind,
    TensorMetadata,
};
use burn::tensor::{Device, Tensor};
use wgpu_attention::{Error, Input, Mismatch, Result};

use crate::fusion::Resolve;

/// One of burn's float tensors, of any rank. `Inputs::new` and `Inputs::with` convert to it.
#[derive(Clone, Debug)]
pub struct Operand(DispatchTensor);

impl<const D: usize> From<Tensor<D>> for Operand {
    fn from(tensor: Tensor<D>) -> Self {
        Self(tensor.into_dispatch())
    }
}

impl<const D: usize> From<&Tensor<D>> for Operand {
    fn from(tensor: &Tensor<D>) -> Self {
        tensor.clone().into()
    }
}

impl Operand {
    pub(crate) fn device(&self) -> Device {
        Device::new(self.0.device())
    }

    pub(crate) fn context(&self) -> DispatchAutodiffContext {
        self.0.autodiff
    }

    pub(crate) fn data(&self, input: Input) -> Result<CubeTensor> {
        match (&self.0.kind, self.in_graph()) {
            (_, Some(tensor)) => Ok(Cube::resolve(tensor.primitive().clone())),
            (DispatchTensorKind::Cube(BackendTensor::Float(tensor)), _) => {
                Ok(Cube::resolve(tensor.clone()))
            }
            _ => {
                let found = format!("{:?}", self.0.dtype());
                Err(Error::Element(Mismatch::new(input, "floats that are not quantised", found)))
            }
        }
    }

    /// The tensor as a node of the graph, if a gradient is to flow back to it.
    pub(crate) fn tracked(&self) -> Option<&FloatTensor<Autodiff<Cube>>> {
        self.in_graph().filter(|tensor| tensor.is_tracked())
    }

    fn in_graph(&self) -> Option<&FloatTensor<Autodiff<Cube>>> {
        let DispatchTensorKind::Autodiff(inner) = &self.0.kind else { return None };
        match &**inner {
            DispatchTensorKind::Cube(BackendTensor::Autodiff(tensor)) => Some(tensor),
            _ => None,
        }
    }
}
