//! Reads a call: its description, its tensors by name, and its part in a cache.

use js_common::presence;
use wasm_bindgen::prelude::wasm_bindgen;
use wgpu_attention::{
    Attention, Error, Gradients, HostTensor, Layout, Mismatch, OutputGradients, Outputs, Result,
    case,
};

use crate::cache::Cache;
use crate::engine::Engine;
use crate::tensor::View;
use crate::{Recording, Tensor, Tensors};

/// All that JavaScript passes for one call.
#[wasm_bindgen]
pub struct Call {
    description: String,
    views: Vec<View>,
    /// The arrays of the host, as safetensors.
    file: Vec<u8>,
    place: Option<Place>,
}

/// Where a call's keys and values are kept.
struct Place {
    cache: Cache,
    layer: usize,
    counts: Option<Vec<usize>>,
}

/// Planning reads only layouts, and changes no cache.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Planning,
    Recording,
}

/// The tensors of a call that have not been given their role yet.
pub(crate) struct Unread(Vec<(String, Tensor)>);

pub(crate) struct ReadCall {
    pub(crate) attention: Attention,
    pub(crate) inputs: Tensors,
    /// Of the call's keys and values, to its cache.
    pub(crate) append: Option<Recording>,
}

/// Whether the tensor of this name goes to the device as it is, and has a gradient.
#[wasm_bindgen(js_name = holdsNumbers)]
pub fn holds_numbers(name: &str) -> bool {
    case::input_of_numbers(name).is_some()
}

#[wasm_bindgen]
impl Call {
    /// A call with no cache.
    #[wasm_bindgen(constructor)]
    pub fn new(description: String, views: Vec<View>, file: Vec<u8>) -> Self {
        Self { description, views, file, place: None }
    }

    /// Takes the keys and values from a cache, after appending those of the call.
    pub fn cached(&mut self, cache: &Cache, layer: usize, counts: Option<Vec<usize>>) {
        self.place = Some(Place { cache: cache.clone(), layer, counts });
    }
}

impl Call {
    pub(crate) fn tensors(&self, engine: &Engine, purpose: Purpose) -> Result<Unread> {
        let place = self.place.as_ref().filter(|_| purpose == Purpose::Recording);
        let known = place.map(|own| own.cache.latest_tensors(own.layer)).unwrap_or_default();
        let named = self.views.iter().map(|view| match (view.tensor(&known)?, purpose) {
            (Some(tensor), _) => Ok((view.name(), tensor)),
            (None, Purpose::Planning) => Ok((view.name(), engine.stand_in(view.layout()?))),
            (None, _) => Err(presence(view.name() + ".buffer", "a GPUBuffer", "none")),
        });
        let named = named.collect::<Result<Vec<_>>>()?;
        if let Some(Place { cache, layer, .. }) = place {
            cache.remember(*layer, named.iter().map(|(_, tensor)| tensor.clone()).collect());
        }
        Ok(Unread(named))
    }

    /// Takes `k` and `v`, if there is a cache for them to go to.
    pub(crate) fn append(
        &self,
        tensors: &mut Unread,
        purpose: Purpose,
    ) -> Result<Option<Recording>> {
        let Some(Place { cache, layer, counts }) = &self.place else { return Ok(None) };
        match (tensors.optional("k"), tensors.optional("v")) {
            (Some(_), Some(_)) if purpose == Purpose::Planning => Ok(None),
            (Some(k), Some(v)) => cache.append(*layer, [&k, &v], counts.as_deref()).map(Some),
            (None, None) if counts.is_none() => Ok(None),
            (k, _) => {
                let name = if k.is_none() { "k" } else { "v" };
                Err(presence(name, "both k and v, to append to the cache", "none"))
            }
        }
    }

    /// All `tensors` that are left must be inputs.
    pub(crate) fn read(
        &self,
        engine: &Engine,
        mut tensors: Unread,
        purpose: Purpose,
    ) -> Result<ReadCall> {
        let append = self.append(&mut tensors, purpose)?;
        let cached = self.place.as_ref().map(|Place { cache, layer, .. }| {
            cache.inputs(*layer, &tensors.required("q")?, purpose)
        });
        let convert = |array: &HostTensor<'_>| match purpose {
            Purpose::Planning => Layout::from_shape(array.element(), array.values().shape())
                .map(|own| engine.stand_in(own)),
            Purpose::Recording => engine.own.upload(array),
        };
        let (attention, inputs) = case::assemble(
            &self.description,
            &tensors.0,
            cached.transpose()?,
            &self.file,
            convert,
        )?;
        Ok(ReadCall { attention, inputs, append })
    }
}

impl ReadCall {
    pub(crate) fn after_append(self, recording: Recording) -> Recording {
        match self.append {
            Some(append) => append.then(recording),
            None => recording,
        }
    }
}

impl Unread {
    pub(crate) fn optional(&mut self, name: &str) -> Option<Tensor> {
        let place = self.0.iter().position(|(own, _)| own == name)?;
        Some(self.0.remove(place).1)
    }

    pub(crate) fn required(&mut self, name: &str) -> Result<Tensor> {
        self.optional(name).ok_or_else(|| presence(name, "a tensor on the device", "none"))
    }

    pub(crate) fn outputs(&mut self) -> Result<Outputs<Tensor>> {
        let optional: [(_, fn(_, _) -> _); 3] = [
            ("lse", Outputs::with_lse),
            ("statistics", Outputs::with_statistics),
            ("weights", Outputs::with_weights),
        ];
        let mut outputs = Outputs::new(self.required("output")?);
        for (name, with) in optional {
            if let Some(tensor) = self.optional(name) {
                outputs = with(outputs, tensor);
            }
        }
        Ok(outputs)
    }

    /// The gradients that go into a backward pass, and those that it writes or `adds` to.
    pub(crate) fn gradients(
        &mut self,
        adds: bool,
    ) -> Result<(OutputGradients<Tensor>, Gradients<Tensor>)> {
        let mut given = OutputGradients::new(self.required("grad_output")?);
        if let Some(lse) = self.optional("grad_lse") {
            given = given.with_lse(lse);
        }
        let mut wanted = Gradients::new();
        for (name, tensor) in self.0.extract_if(.., |(name, _)| name.starts_with("grad_")) {
            let Some(input) = case::input_of_numbers(&name["grad_".len()..]) else {
                return Err(presence(
                    name,
                    "the gradient of an input that has one",
                    "another name",
                ));
            };
            wanted =
                if adds { wanted.adding_to(input, tensor) } else { wanted.with(input, tensor) };
        }
        Ok((given, wanted))
    }

    pub(crate) fn check_none_left(self) -> Result<()> {
        let stray = |name| Error::Presence(Mismatch::new(name, "no such tensor here", "one"));
        self.0.into_iter().next().map_or(Ok(()), |(name, _)| Err(stray(name)))
    }
}
