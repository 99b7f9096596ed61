//! Turns the templates in `shaders/` into WGSL.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value, context, filters, functions};

use super::link::PARAM_MARK;
use crate::error::{Error, Result};
use crate::tensor::{Element, Layout};

/// The workgroup size of shaders whose threads do not cooperate: `THREADS` in WGSL.
pub(crate) const PLAIN_THREADS: usize = 64;

/// Each file in `shaders/`, as the build script found it.
const TEMPLATES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/templates.rs"));

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    // With only the built-ins that the templates use, a page downloads much less.
    let mut environment = Environment::empty();
    environment.add_function("range", functions::range);
    environment.add_filter("batch", filters::batch);
    environment.add_filter("capitalize", filters::capitalize);
    environment.add_filter("default", filters::default);
    environment.add_filter("length", filters::length);
    environment.add_filter("list", filters::list);
    environment.add_filter("max", filters::max);
    environment.add_filter("min", filters::min);
    environment.add_filter("reject", filters::reject);
    environment.add_filter("reverse", filters::reverse);
    environment.add_test("even", minijinja::tests::is_even);
    environment.add_test("in", minijinja::tests::is_in);
    let mut syntax = SyntaxConfig::builder();
    syntax.trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true);
    environment.set_syntax(syntax.build().expect("the delimiters are the default ones"));
    // A name that some shaders lack gets a `default` in the fragment that owns it.
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.add_function("param", |declaration: &str| format!("{PARAM_MARK}{declaration}"));
    environment.set_loader(|name: &str| {
        Ok(TEMPLATES.iter().find(|(known, _)| *known == name).map(|(_, text)| (*text).to_owned()))
    });
    environment
});

/// One variant of a template. Equal variants share a pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub(crate) struct Shader {
    template: &'static str,
    defines: BTreeMap<&'static str, Define>,
    pub(crate) bindings: Vec<Binding>,
    pub(super) appendix: Appendix,
}

/// WGSL that follows a shader as it is. Neither the template engine nor the linker reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Appendix {
    pub(crate) text: String,
    /// The shader's functions that it calls.
    pub(crate) calls: Vec<String>,
    pub(crate) has_loops: bool,
}

/// The value of a template's variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Define {
    Flag(bool),
    Number(usize),
    Name(&'static str),
    Names(Vec<&'static str>),
}

/// A storage buffer of a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Binding {
    pub(crate) name: &'static str,
    pub(crate) writable: bool,
    /// `runtime/tensors.wgsl` declares tensors. Other buffers are declared where they are used.
    pub(crate) tensor: Option<Storage>,
}

/// How a shader reaches a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Storage {
    pub(crate) element: Element,
    /// Four at a time. Such a tensor has no functions for single elements.
    pub(crate) in_quads: bool,
}

impl Storage {
    /// Single f32, at any strides.
    pub(crate) const FLOATS: Self = Self { element: Element::F32, in_quads: false };

    /// In quads, where the layout allows it.
    pub(crate) fn quads(layout: &Layout) -> Self {
        let [outer @ .., last] = layout.broadcast_strides();
        let mut sizes = outer.into_iter().chain([layout.dims()[3], layout.offset()]);
        Self { element: layout.element(), in_quads: last == 1 && sizes.all(|size| size % 4 == 0) }
    }

    /// By single elements, which every layout allows.
    pub(crate) fn scalars(element: Element) -> Self {
        Self { element, in_quads: false }
    }

    /// Checks that a shader that was planned for this storage can reach a tensor.
    pub(crate) fn check(self, name: &str, layout: &Layout) -> Result<()> {
        if self.element != layout.element() {
            let expected = format!("{}, as planned", self.element);
            return Err(Error::element(name, expected, layout.element()));
        }
        if self.in_quads && !Self::quads(layout).in_quads {
            let expected = "a last stride of 1, and other strides and an offset that are multiples \
                            of 4, as planned (plan with this layout to lift that)";
            return Err(Error::shape(name, expected, format!("{layout:?}")));
        }
        Ok(())
    }
}

impl Shader {
    pub(crate) fn new(template: &'static str) -> Self {
        Self {
            template,
            defines: BTreeMap::new(),
            bindings: Vec::new(),
            appendix: Appendix::default(),
        }
    }

    pub(crate) fn append(self, appendix: Appendix) -> Self {
        Self { appendix, ..self }
    }

    /// A name may be defined again, but only with the same value.
    pub(crate) fn define(mut self, name: &'static str, value: impl Into<Define>) -> Self {
        let earlier = self.defines.insert(name, value.into());
        debug_assert!(
            earlier.is_none_or(|earlier| earlier == self.defines[name]),
            "the shader {} has two values for {name}",
            self.template
        );
        self
    }

    /// The number that a variable was defined as, or else 0.
    pub(crate) fn number(&self, name: &str) -> usize {
        match self.defines.get(name) {
            Some(&Define::Number(number)) => number,
            _ => 0,
        }
    }

    /// For profilers and file names: the template, and its variable `pass` if it has one.
    pub(crate) fn label(&self) -> String {
        let template = self.template.replace('/', "_");
        match self.defines.get("pass") {
            Some(Define::Name(pass)) => format!("{template}_{pass}"),
            _ => template,
        }
    }

    /// Adds a tensor that the shader reads, unless `storage` is `None`.
    pub(crate) fn reads(self, name: &'static str, storage: impl Into<Option<Storage>>) -> Self {
        self.tensor(name, false, storage.into())
    }

    /// Adds a tensor that the shader writes, unless `storage` is `None`.
    pub(crate) fn writes(self, name: &'static str, storage: impl Into<Option<Storage>>) -> Self {
        self.tensor(name, true, storage.into())
    }

    fn tensor(mut self, name: &'static str, writable: bool, tensor: Option<Storage>) -> Self {
        self.bindings.extend(tensor.map(|_| Binding { name, writable, tensor }));
        self
    }

    /// Adds a buffer that the template declares, at `binding.<name>`, in place of any of its name.
    pub(crate) fn buffer(mut self, name: &'static str, writable: bool) -> Self {
        self.bindings.retain(|binding| binding.name != name);
        self.bindings.push(Binding { name, writable, tensor: None });
        self
    }

    pub(crate) fn binds(&self, name: &str) -> bool {
        self.bindings.iter().any(|binding| binding.name == name)
    }

    pub(super) fn render(&self) -> Result<String> {
        let tensors = self.bindings.iter().filter_map(|&Binding { name, writable, tensor }| {
            let Storage { element, in_quads } = tensor?;
            Some(context! { name, writable, in_quads, element => element.name() })
        });
        let numbers = self.bindings.iter().zip(1_usize..);
        let common = [
            ("tensors", tensors.collect()),
            ("binding", Value::from_pairs(numbers.map(|(binding, number)| (binding.name, number)))),
            ("writable", Value::from_pairs(self.bindings.iter().map(|b| (b.name, b.writable)))),
            ("plain_threads", PLAIN_THREADS.into()),
        ];
        let defines = self.defines.iter().map(|(&name, define)| match define.clone() {
            Define::Flag(flag) => (name, Value::from(flag)),
            Define::Number(number) => (name, number.into()),
            Define::Name(text) => (name, text.into()),
            Define::Names(names) => (name, names.into_iter().collect()),
        });
        ENVIRONMENT
            .get_template(&format!("{}.wgsl", self.template))
            .and_then(|template| template.render(Value::from_pairs(defines.chain(common))))
            .map_err(|error| Error::Device(format!("the shader {}: {error:#}", self.template)))
    }
}

impl From<bool> for Define {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<usize> for Define {
    fn from(number: usize) -> Self {
        Self::Number(number)
    }
}

impl From<&'static str> for Define {
    fn from(name: &'static str) -> Self {
        Self::Name(name)
    }
}

impl From<Vec<&'static str>> for Define {
    fn from(names: Vec<&'static str>) -> Self {
        Self::Names(names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_undefined_name_is_refused() {
        for source in ["{{ typo }}", "{% if typo %}{% endif %}", "{% for _ in typo %}{% endfor %}"]
        {
            let error = ENVIRONMENT.render_str(source, context! {}).unwrap_err();
            assert_eq!(error.kind(), minijinja::ErrorKind::UndefinedError, "{source}");
        }
    }

    #[test]
    fn a_misspelt_define_is_refused() {
        let sum = |name| Shader::new("runtime/sum").define(name, false).render();
        assert!(sum("can_add").is_ok());
        assert!(sum("can_ad").is_err());
    }

    #[test]
    #[cfg(debug_assertions)]
    #[should_panic(expected = "two values for can_add")]
    fn a_name_has_one_value() {
        let _ = Shader::new("runtime/sum").define("can_add", true).define("can_add", false);
    }
}
