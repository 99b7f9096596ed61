//! The caller's own score and visibility functions, and the tensors that they read.

mod positions;
mod reader;
mod text;

use std::slice::from_ref;

use super::{Dependence, Gradient, Hook, Kind, Tables, Term, TermInput, with_tables};
use crate::call::{Binder, Call};
use crate::error::{Error, Result};
use crate::runtime::{Appendix, Runtime, Shader};
use crate::schedule::{Axis, Band, Words};
use crate::spec::{Arrays, Attention, Custom, Filled, Input, Layouts, Shape};
use reader::Reader;
use text::Function;

const fn user(number: usize) -> TermInput {
    TermInput::optional(Input::USERS[number], [Axis::Whole; 4])
}

/// The parameter with the shape of each of those.
const DIMS: [&str; 8] = [
    "user_dims_0",
    "user_dims_1",
    "user_dims_2",
    "user_dims_3",
    "user_dims_4",
    "user_dims_5",
    "user_dims_6",
    "user_dims_7",
];

pub(super) const KIND: Kind = Kind {
    name: "custom",
    is_position_scheme: false,
    inputs: &[user(0), user(1), user(2), user(3), user(4), user(5), user(6), user(7)],
    build: |attention, layouts| {
        let custom = &attention.custom;
        let is_given =
            custom.functions().iter().any(|(_, text, has_twin)| text.is_some() || *has_twin);
        (is_given || !custom.tensors.is_empty())
            .then(|| Box::new(CustomTerm::new(custom, layouts)) as _)
    },
};

impl Attention {
    /// As [`shape`](Self::shape), for a device's call on host arrays, whose integers can be checked.
    pub(crate) fn shape_of_arrays(&self, arrays: &Arrays<'_>) -> Result<(Shape, Layouts)> {
        let layouts = arrays.layouts()?;
        let shape = self.shape(&layouts)?;
        let term = CustomTerm::new(&self.custom, &layouts);
        for reader in term.called_by(term.functions()) {
            reader.check_values(arrays.required(reader.input()))?;
        }
        Ok((shape, layouts))
    }
}

impl Custom {
    /// Whether some function calls `int_<tensor>`.
    #[cfg(feature = "case")]
    pub(crate) fn reads_integers_of(&self, tensor: &str) -> bool {
        self.parsed().flatten().any(|function| function.calls(&format!("int_{tensor}")))
    }

    /// The name of a function of the forward pass that takes `i` and `j` for positions.
    pub(crate) fn function_of_positions(&self) -> Option<&'static str> {
        let mut functions =
            self.parsed().flatten().filter(|function| function.name != "derivative");
        functions.find(Function::goes_by_position).map(|function| function.name)
    }

    fn parsed(&self) -> impl Iterator<Item = Result<Function>> {
        self.functions().into_iter().filter_map(|(name, text, _)| Some(Function::new(name, text?)))
    }
}

#[derive(Debug)]
struct CustomTerm {
    custom: Custom,
    functions: Result<Vec<Function>>,
    readers: Vec<Reader>,
}

impl CustomTerm {
    fn new(custom: &Custom, layouts: &Layouts) -> Self {
        let readers = custom.tensors.iter().filter_map(|(name, input)| {
            let number = Input::USERS.iter().position(|user| user == input)?;
            Some(Reader::both(name, number, layouts.get(*input)?))
        });
        let readers = readers.flatten().collect();
        Self { custom: custom.clone(), functions: custom.parsed().collect(), readers }
    }

    fn functions(&self) -> &[Function] {
        self.functions.as_deref().unwrap_or_default()
    }

    fn check_tensors(&self, layouts: &Layouts) -> Result<()> {
        for (index, (name, input)) in self.custom.tensors.iter().enumerate() {
            let is_word = name.len() <= 64
                && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            if !is_word
                || name.is_empty()
                || self.custom.tensors[..index].iter().any(|(other, _)| other == name)
            {
                let expected =
                    "a name of its own, of 1 to 64 ASCII letters, digits and underscores";
                return Err(Error::value(
                    "a custom tensor",
                    expected,
                    format!("{:.80}", format!("{name:?}")),
                ));
            }
            let name = format!("user_{name}");
            match layouts.get(*input) {
                _ if !Input::USERS.contains(input) => {
                    return Err(Error::value(name, "one of Input::User0 to Input::User7", input));
                }
                None => return Err(Error::presence(name, format!("the input {input}"), "none")),
                Some(layout) if layout.shape().is_empty() || layout.is_empty() => {
                    return Err(Error::shape(
                        name,
                        "one to four axes, none of them empty",
                        format!("{:?}", layout.shape()),
                    ));
                }
                Some(_) => {}
            }
        }
        let is_unnamed = |input: &Input| {
            layouts.has(*input) && self.custom.tensors.iter().all(|(_, named)| named != input)
        };
        match Input::USERS.into_iter().find(is_unnamed) {
            Some(input) => {
                Err(Error::presence(input, "a name for it, from Custom::tensor", "none"))
            }
            None => Ok(()),
        }
    }

    /// The readers that any of these functions calls.
    fn called_by<'a>(&'a self, functions: &'a [Function]) -> impl Iterator<Item = &'a Reader> {
        self.readers
            .iter()
            .filter(|reader| functions.iter().any(|function| function.calls(&reader.name())))
    }

    /// The inputs behind those, each once.
    fn read_by(&self, functions: &[Function]) -> Vec<Input> {
        let read: Vec<_> = self.called_by(functions).map(Reader::input).collect();
        Input::USERS.into_iter().filter(|input| read.contains(input)).collect()
    }

    fn may_misread(&self, function: &Function) -> bool {
        self.called_by(from_ref(function)).any(Reader::may_misread)
    }
}

impl Term for CustomTerm {
    fn hooks(&self) -> &'static [Hook] {
        match (&self.custom.score, &self.custom.visible) {
            (Some(_), Some(_)) => &[Hook::Outer, Hook::Visible],
            (Some(_), None) => &[Hook::Outer],
            (None, Some(_)) => &[Hook::Visible],
            (None, None) => &[],
        }
    }

    fn check(&self, layouts: &Layouts, _: &Shape) -> Result<()> {
        self.functions.as_ref().map_err(Error::clone)?;
        for (name, text, has_twin) in self.custom.functions() {
            let is_needed = has_twin || (name == "score" && self.custom.derivative.is_some());
            if is_needed && text.is_none() {
                return Err(Error::presence(
                    format!("the custom {name}"),
                    "its WGSL, beside a twin or a derivative",
                    "none",
                ));
            }
        }
        if let Filled::Ring(lengths) = layouts.batch.filled()
            && let Some(length) = lengths.iter().find(|&&length| length > 1 << 30)
        {
            return Err(Error::limit(
                "key_lengths",
                "at most 2^30 under custom functions, whose positions are i32",
                length,
            ));
        }
        self.check_tensors(layouts)?;
        self.called_by(self.functions()).try_for_each(Reader::check_element)
    }

    fn check_on(&self, runtime: &Runtime, call: &Call) -> Result<()> {
        if call.is_backward() {
            self.custom.check_derivative()?;
        }
        let words =
            self.copied().into_iter().filter_map(|input| call.layout(input.name())).map(|layout| {
                layout
                    .dims()
                    .into_iter()
                    .fold(1, |words: u64, length| words.saturating_mul(length as u64))
            });
        let (bytes, most) =
            (words.fold(0, u64::saturating_add).saturating_mul(4), runtime.limits().binding_bytes);
        if bytes >= most {
            return Err(Error::limit(
                "the custom tensors",
                format!("less than one binding at 4 bytes an element, {most} bytes"),
                bytes,
            ));
        }
        self.functions().iter().try_for_each(|function| function.check(runtime, &self.readers))
    }

    fn copied(&self) -> Vec<Input> {
        self.read_by(self.functions())
    }

    fn visibility(&self) -> Option<Dependence> {
        let visible = self.functions().iter().find(|function| function.name == "visible")?;
        let on_plane = visible.mentions("item") || visible.mentions("head");
        Some(Dependence { on_plane, on_copies: self.read_by(from_ref(visible)) })
    }

    fn has_loops(&self) -> bool {
        self.functions()
            .iter()
            .any(|function| ["for", "while", "loop"].iter().any(|word| function.mentions(word)))
    }

    fn bind(&self, shader: Shader, _: &Binder<'_>) -> Shader {
        let (functions, readers) = (self.functions(), || self.called_by(self.functions()));
        let sources = functions.iter().map(|function| function.source(self.may_misread(function)));
        let text = readers().map(Reader::source).chain(sources).collect();
        let may_misread = readers().any(Reader::may_misread);
        let spoiler = may_misread.then(|| "spoiled_if_misread".into());
        let calls = readers().flat_map(Reader::callees).chain(spoiler).collect();
        let in_visible = functions.iter().any(|own| own.name == "visible" && self.may_misread(own));
        with_tables(shader)
            .define("may_misread", may_misread)
            .define("visible_may_misread", in_visible)
            .append(Appendix { text, calls, has_loops: self.has_loops() })
    }

    fn lay_out(&self, call: &Call, _: &Band, tables: &mut Tables, _: &mut Words) -> Result<()> {
        for (input, name) in Input::USERS.into_iter().zip(DIMS) {
            call.layout(input.name())
                .into_iter()
                .for_each(|layout| tables.params.set(name, layout.dims()));
        }
        Ok(())
    }

    fn gradient(&self) -> Option<&dyn Gradient> {
        Some(self)
    }
}

impl Gradient for CustomTerm {
    fn hooks(&self, _: &Call) -> Vec<Hook> {
        Vec::from_iter(self.custom.derivative.as_ref().map(|_| Hook::OuterDerivative))
    }
}
