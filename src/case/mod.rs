//! Case files: one attention problem in a safetensors file, with a JSON description.
//!
//! The manual's page on case files has the format. Everything here works from bytes.
//!
//! ```no_run
//! use wgpu_attention::{case::Case, reference};
//!
//! let case = Case::from_bytes(&std::fs::read("case.safetensors")?)?;
//! let attended = reference::attend(case.attention(), case.arrays())?;
//! if let Some(difference) = case.difference(attended.output.view()) {
//!     assert!(difference.matches(), "{difference}");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod assembly;
mod container;
mod description;
mod difference;
mod gradients;
mod json;
mod names;
mod tensor;
pub(crate) mod text;

use ndarray::{Array4, ArrayD, ArrayView4, ArrayViewD};

use crate::error::{Error, Result};
use crate::spec::{
    Arrays, Attention, Gradients, Input, Inputs, KEY_LENGTHS, KEY_STARTS, Lengths, OutputGradients,
    PADDED_LENGTHS, Pattern, Position, QUERY_STARTS, Scheme, Shape,
};
use crate::tensor::{Element, Extent, HostTensor, check_shape};
pub use assembly::{assemble, input_of_numbers};
use container::Container;
use description::HostTables;
pub use difference::Difference;
use json::Json;
use names::resembles;

/// An attention problem whose description and tensors fit together.
#[derive(Clone, Debug)]
pub struct Case {
    attention: Attention,
    arrays: Arrays<'static>,
    shape: Shape,
    expected: Option<Array4<f32>>,
    output_gradients: Option<OutputGradients<HostTensor<'static>>>,
    expected_gradients: Gradients<ArrayD<f32>>,
    /// The file's own.
    tolerance: Option<f64>,
}

impl Case {
    /// Reads and checks the content of a case file.
    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        let container = Container::read(file)?;
        let description = container.spelt_metadata("attention", |name, value| {
            (resembles(name, "attention") && value.trim_start().starts_with('{'))
                || description::has_only_its_fields(value)
        })?;
        Self::read(&container, description.unwrap_or("{}").as_bytes())
    }

    /// As [`from_bytes`](Self::from_bytes), with another description in place of the file's own:
    /// JSON in UTF-8, or in UTF-16 with a byte-order mark.
    pub fn with_description(file: &[u8], description: &[u8]) -> Result<Self> {
        Self::read(&Container::read(file)?, description)
    }

    fn read(container: &Container, description: &[u8]) -> Result<Self> {
        let (mut attention, arrays) = read_call(container, &text::decode(description)?)?;
        check_projections(&arrays)?;
        if attention.scale.is_none() && matches!(attention.position.0, Scheme::Deberta { .. }) {
            // The format has one default for every scheme.
            let head_size = arrays.required(Input::Q).layout(Input::Q)?.dims()[3].max(1);
            attention = attention.scale((head_size as f64).powf(-0.5) as f32);
        }
        let (shape, _) = attention.shape_of_arrays(&arrays)?;
        let expected = container.tensor("expected").map(|expected| {
            check_shape("expected", expected.shape(), &shape.output().map(Extent::Exactly))?;
            tensor::with_axes("expected", expected.floats()?)
        });
        let tolerance = container.spelt_metadata("tolerance", |name, value| {
            resembles(name, "tolerance") && parse_tolerance(value).is_ok()
        })?;
        Ok(Self {
            tolerance: tolerance.map(parse_tolerance).transpose()?,
            expected: expected.transpose()?,
            output_gradients: gradients::read_given(container, &shape)?,
            expected_gradients: gradients::read_expected(container, &arrays)?,
            attention,
            arrays,
            shape,
        })
    }

    /// What to compute.
    pub fn attention(&self) -> &Attention {
        &self.attention
    }

    /// The inputs.
    pub fn arrays(&self) -> &Arrays<'static> {
        &self.arrays
    }

    /// The sizes of the call.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The element type of the output, which is that of `q`.
    pub fn element(&self) -> Element {
        self.arrays.required(Input::Q).element()
    }

    /// The output that the file expects, if it has one.
    pub fn expected(&self) -> Option<ArrayView4<'_, f32>> {
        self.expected.as_ref().map(|expected| expected.view())
    }

    /// The file's own tolerance, or the default for the element type of `q`.
    pub fn tolerance(&self) -> f64 {
        self.tolerance.unwrap_or(default_tolerance(self.element()))
    }

    /// How far `output` is from the expected one, if the file has one.
    pub fn difference<F: Copy + Into<f64>>(&self, output: ArrayView4<F>) -> Option<Difference> {
        self.expected().map(|expected| Difference::between(output, expected, self.tolerance()))
    }

    /// `grad_output` and `grad_lse`, if the file asks for a backward pass.
    pub fn output_gradients(&self) -> Option<&OutputGradients<HostTensor<'static>>> {
        self.output_gradients.as_ref()
    }

    /// How far an input's gradient is from the expected one, if the file has one.
    ///
    /// The tolerance is twice the output's. Where the file states none, an input of a coarser type
    /// than `q` gets twice the default for that type, since its gradient is rounded to it.
    pub fn gradient_difference<F: Copy + Into<f64>>(
        &self,
        input: Input,
        gradient: ArrayViewD<F>,
    ) -> Option<Difference> {
        let expected = self.expected_gradients.get(input)?;
        let for_input = default_tolerance(self.arrays.required(input).element());
        let tolerance = self.tolerance.unwrap_or(for_input.max(self.tolerance()));
        Some(Difference::between(gradient.view(), expected.view(), 2.0 * tolerance))
    }
}

/// Reads the `pattern` of a description, such as `[{"type": "window", "left": 2, "right": 2}]`.
///
/// The parts `mask` and `blocks` need a tensor, so they are errors here.
pub fn parse_pattern(json: &str) -> Result<Pattern> {
    description::pattern(&Json::parse("pattern", json)?, &HostTables::default())
}

/// Reads the `position` of a description, such as `{"type": "none"}`.
pub fn parse_position(json: &str) -> Result<Position> {
    description::position(&Json::parse("position", json)?, &HostTables::default())
}

/// The tolerance for outputs of an element type, where a case states none.
pub fn default_tolerance(element: Element) -> f64 {
    match element {
        Element::F16 => 2e-3,
        Element::BF16 => 1.6e-2,
        _ => 5e-5,
    }
}

fn parse_tolerance(text: &str) -> Result<f64> {
    let tolerance = text.trim().parse().ok().filter(|&t: &f64| t.is_finite() && t >= 0.0);
    tolerance.ok_or_else(|| {
        Error::value("tolerance", "a finite number of at least 0", format!("{text:?}"))
    })
}

/// The description, and the file's inputs. Those may lack `q`, `k` and `v`.
fn read_call(container: &Container, description: &str) -> Result<(Attention, Arrays<'static>)> {
    let description = Json::parse("description", description)?;
    let tables = HostTables::read(container)?;
    let (mut attention, dropout_seed) = description::attention(&description, &tables)?;
    let mut arrays = read_inputs(container)?;
    arrays.dropout_seed = dropout_seed;
    (arrays.batch.segment_ids, arrays.batch.global_mask) = (tables.segment_ids, tables.global_mask);
    for (name, input, tensor) in &container.users {
        attention.custom = attention.custom.tensor(name, *input);
        arrays = arrays.with(*input, tensor.of_user(name, &attention.custom)?);
    }
    Ok((attention, arrays))
}

fn check_projections<T>(inputs: &Inputs<T>) -> Result<()> {
    let absent = [Input::Q, Input::K, Input::V].into_iter().find(|&input| !inputs.has(input));
    absent.map_or(Ok(()), |input| Err(Error::presence(input, "this tensor in every call", "none")))
}

fn read_inputs(container: &Container) -> Result<Arrays<'static>> {
    let mut arrays = Inputs::none();
    for input in Input::ALL {
        if let Some(tensor) = container.tensor(input.name()) {
            let values = match input {
                Input::K | Input::V => tensor.numbers_or_bytes()?,
                Input::Selected => tensor.indices()?.into(),
                _ if input.is_mask() => tensor.flags()?.into(),
                _ => tensor.numbers()?,
            };
            arrays = arrays.with(input, values);
        }
    }
    arrays = arrays.lengths(read_lengths(container)?);
    if let Some(table) = container.tensor(Input::PageTable.name()) {
        arrays = arrays.page_table(&table.pages()?);
    }
    Ok(arrays)
}

fn read_lengths(container: &Container) -> Result<Lengths> {
    let [padded, cached, starts] =
        [PADDED_LENGTHS, KEY_LENGTHS, QUERY_STARTS].map(|name| container.tensor(name));
    if let Some(key_starts) = container.tensor(KEY_STARTS) {
        return match starts {
            _ if padded.is_some() || cached.is_some() => {
                let expected = format!("none beside {KEY_LENGTHS} or {PADDED_LENGTHS}");
                Err(Error::presence(KEY_STARTS, expected, "both"))
            }
            Some(starts) => Ok(Lengths::sequences(starts.starts()?, key_starts.starts()?)),
            None => {
                Err(Error::presence(QUERY_STARTS, format!("these beside {KEY_STARTS}"), "none"))
            }
        };
    }
    let lengths = match (padded, cached) {
        (Some(padded), None) if starts.is_none() => Lengths::padded(padded.lengths()?),
        (Some(_), _) => {
            let expected = format!("none beside {KEY_LENGTHS} or {QUERY_STARTS}");
            return Err(Error::presence(PADDED_LENGTHS, expected, "both"));
        }
        (None, Some(cached)) => Lengths::cached(cached.lengths()?),
        (None, None) => Lengths::default(),
    };
    let starts = starts.map(|starts| starts.starts()).transpose()?;
    Ok(Lengths { query_starts: starts.map(|starts| starts.into_iter().collect()), ..lengths })
}
