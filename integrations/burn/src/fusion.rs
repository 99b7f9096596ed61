//! Reaches the tensor in device memory, whether or not burn was built with its feature `fusion`.

use burn::backend::tensor::FloatTensor;
use burn::backend::wgpu::{CubeBackend, CubeTensor};
use burn::backend::{Backend, TensorMetadata};
use burn_fusion::stream::StreamId;
use burn_fusion::{Fusion, FusionBackend, NoOp, get_client};
use burn_ir::{InitOperationIr, OperationIr, OperationOutput};

/// A back end whose tensors are, or will become, [`CubeTensor`]s.
pub(crate) trait Resolve: Backend {
    /// Queues whatever work the tensor still waits for.
    fn resolve(tensor: FloatTensor<Self>) -> CubeTensor;

    fn wrap(tensor: CubeTensor) -> FloatTensor<Self>;
}

impl Resolve for CubeBackend {
    fn resolve(tensor: CubeTensor) -> CubeTensor {
        tensor
    }

    fn wrap(tensor: CubeTensor) -> CubeTensor {
        tensor
    }
}

impl<B: FusionBackend + Resolve> Resolve for Fusion<B> {
    fn resolve(tensor: FloatTensor<Self>) -> CubeTensor {
        B::resolve(tensor.client.clone().resolve_tensor_float::<B>(tensor))
    }

    fn wrap(tensor: CubeTensor) -> FloatTensor<Self> {
        let inner = B::wrap(tensor);
        let (client, shape, dtype) =
            (get_client::<B>(&inner.device()), inner.shape(), inner.dtype());
        let id = client.register_tensor_handle(B::float_tensor_handle(inner));
        let operation = OperationIr::Init(InitOperationIr::create(shape, dtype, || id));
        client.register(StreamId::current(), operation, NoOp::<B>::new()).output()
    }
}
