//! Turns the library's errors into the package's.

use std::fmt::Display;

use wasm_bindgen::prelude::{JsValue, wasm_bindgen};
use wgpu_attention::{Error, Mismatch};

#[wasm_bindgen(raw_module = "../src/errors.js")]
extern "C" {
    type AttentionError;

    #[wasm_bindgen(constructor)]
    fn new(kind: &str, message: &str, argument: Option<&str>) -> AttentionError;
}

/// A result that JavaScript gets as a value or as an exception.
pub type Outcome<T = ()> = Result<T, Failure>;

/// An error on its way to being thrown.
pub struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Failure> for JsValue {
    fn from(Failure(error): Failure) -> Self {
        let (kind, mismatch) = match &error {
            Error::Value(mismatch) => ("value", Some(mismatch)),
            Error::Shape(mismatch) => ("shape", Some(mismatch)),
            Error::Element(mismatch) => ("type", Some(mismatch)),
            Error::Buffer(mismatch) => ("buffer", Some(mismatch)),
            Error::Presence(mismatch) => ("presence", Some(mismatch)),
            Error::Limit(mismatch) => ("limit", Some(mismatch)),
            Error::Order(mismatch) => ("order", Some(mismatch)),
            Error::Format(_) => ("value", None),
            _ => ("device", None),
        };
        AttentionError::new(kind, &error.to_string(), mismatch.map(|own| &*own.argument)).into()
    }
}

/// For something that is absent, or present where it has no use.
pub fn presence(argument: impl Display, expected: &str, found: &str) -> Error {
    Error::Presence(Mismatch::new(argument, expected, found))
}

/// The choice that goes by a name.
pub fn chosen<T: Clone>(argument: &str, name: &str, all: &[(&str, T)]) -> Result<T, Error> {
    all.iter().find(|(own, _)| *own == name).map(|(_, choice)| choice.clone()).ok_or_else(|| {
        let names: Vec<_> = all.iter().map(|&(own, _)| own).collect();
        let expected = format!("one of {}", names.join(", "));
        Error::Value(Mismatch::new(argument, expected, format!("{name:?}")))
    })
}
