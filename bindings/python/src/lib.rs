//! The module `wgpu_attention._native`. It takes calls in the words of case files, and writes their
//! results into arrays that Python has made.

mod array;
mod call;
mod device;
mod errors;
mod fork;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::call::{attend, differentiate, holds_numbers};
    #[pymodule_export]
    use crate::device::{adapters, choose, current_adapter, destroy_device, software_driver};
    #[pymodule_export]
    use crate::errors::DeviceError;
    #[pymodule_export]
    use crate::fork::after_fork;
}
