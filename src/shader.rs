//! Turns the templates in `shaders/` into WGSL.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Value, context};

use crate::plan::{ProductTile, Target};
use crate::{Element, Error, Layout, Result};

/// The workgroup size of shaders whose threads do not cooperate: `THREADS` in WGSL.
pub(crate) const PLAIN_THREADS: usize = 64;

/// Bindings 0 and 1 are the uniforms `dispatch` and `params`.
pub(crate) const FIRST_STORAGE_BINDING: usize = 2;

macro_rules! templates {
    ($($name:literal,)*) => {
        &[$((concat!($name, ".wgsl"), include_str!(concat!("../shaders/", $name, ".wgsl"))),)*]
    };
}

const TEMPLATES: &[(&str, &str)] = templates![
    "common/band",
    "common/key_mask",
    "common/linear",
    "common/lists",
    "common/matrix",
    "common/pointwise",
    "common/product",
    "common/product_cpu",
    "common/product_gpu",
    "common/quads",
    "common/query",
    "common/reduce",
    "common/result",
    "common/score",
    "common/softmax",
    "common/strips",
    "common/task",
    "common/tensors",
    "common/terms",
    "common/totals",
    "fused/combine",
    "fused/cpu_tile",
    "fused/gpu_tile",
    "fused/listed",
    "layer/append",
    "layer/copy",
    "layer/linear_few_rows",
    "layer/linear_tiled",
    "layer/merge",
    "layer/rotary",
    "lse",
    "output",
    "peak",
    "position/content_bias",
    "position/shaw_values",
    "position/t5_terms",
    "position/vector_terms",
    "settle",
    "staged/bias",
    "staged/export",
    "staged/products",
    "staged/softmax",
    "staged/values",
];

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    let mut syntax = SyntaxConfig::builder();
    syntax.trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true);
    environment.set_syntax(syntax.build().expect("the delimiters are the default ones"));
    environment.set_loader(|name: &str| {
        Ok(TEMPLATES.iter().find(|(known, _)| *known == name).map(|(_, text)| (*text).to_owned()))
    });
    environment
});

/// One variant of a template. Equal variants share a pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub(crate) struct Shader {
    pub(crate) template: &'static str,
    defines: BTreeMap<&'static str, Define>,
    pub(crate) bindings: Vec<Binding>,
}

/// The value of a template's variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Define {
    Flag(bool),
    Number(usize),
    Name(&'static str),
}

/// A storage buffer of a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Binding {
    pub(crate) name: &'static str,
    pub(crate) writable: bool,
    /// `common/tensors.wgsl` declares tensors. Other buffers are declared where they are used.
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
    /// In quads, where the layout allows it.
    pub(crate) fn quads(layout: &Layout) -> Self {
        let [outer @ .., last] = layout.steps();
        let mut sizes = outer.into_iter().chain([layout.dims()[3], layout.offset()]);
        Self { element: layout.element(), in_quads: last == 1 && sizes.all(|size| size % 4 == 0) }
    }
}

impl Shader {
    pub(crate) fn new(template: &'static str) -> Self {
        Self { template, defines: BTreeMap::new(), bindings: Vec::new() }
    }

    pub(crate) fn define(mut self, name: &'static str, value: impl Into<Define>) -> Self {
        self.defines.insert(name, value.into());
        self
    }

    /// Defines what `common/product.wgsl` needs.
    pub(crate) fn product(self, tile: ProductTile) -> Self {
        self.define("is_gpu", tile.target == Target::Gpu)
            .define("shares_loads", tile.target == Target::Cpu { shuffles: true })
            .define("thread_rows", tile.thread_rows)
            .define("columns", tile.columns)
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

    /// Adds a buffer that the template declares, at `binding.<name>`.
    pub(crate) fn buffer(mut self, name: &'static str, writable: bool) -> Self {
        self.bindings.push(Binding { name, writable, tensor: None });
        self
    }

    pub(crate) fn render(&self) -> Result<String> {
        let tensors = self.bindings.iter().filter_map(|&Binding { name, writable, tensor }| {
            let Storage { element, in_quads } = tensor?;
            Some(context! { name, writable, in_quads, element => element.name() })
        });
        let numbers = self.bindings.iter().zip(FIRST_STORAGE_BINDING..);
        let common = [
            ("tensors", tensors.collect()),
            ("binding", Value::from_pairs(numbers.map(|(binding, number)| (binding.name, number)))),
            ("plain_threads", PLAIN_THREADS.into()),
        ];
        let defines = self.defines.iter().map(|(&name, &define)| match define {
            Define::Flag(flag) => (name, Value::from(flag)),
            Define::Number(number) => (name, number.into()),
            Define::Name(text) => (name, text.into()),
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
