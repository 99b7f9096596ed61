//! The library's errors as Python's exceptions.

use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::{PyErr, create_exception};
use wgpu_attention::Error;

create_exception!(
    wgpu_attention,
    DeviceError,
    PyRuntimeError,
    "There is no usable device, or it was lost or ran out of memory."
);

pub(crate) fn exception(error: Error) -> PyErr {
    // The fields of a description are keyword arguments here.
    let message = error.to_string().replace("description.", "");
    match error {
        Error::NoAdapter(_) | Error::Device(_) => DeviceError::new_err(message),
        Error::Element(_) => PyTypeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// Names the tensor in an error of the engine's, which calls each one "tensor".
pub(crate) fn naming(name: &str) -> impl Fn(Error) -> Error {
    move |mut error| {
        if let Error::Limit(mismatch) | Error::Shape(mismatch) = &mut error {
            mismatch.argument = name.into();
        }
        error
    }
}
