//! Flat and paged caches. JavaScript names a sequence by a number.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;

use js_common::{Outcome, presence, promise};
use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::wasm_bindgen;
use wgpu_attention::handles::{KvCache, PagedCache};
use wgpu_attention::web::Web;
use wgpu_attention::{CacheShape, Error, Mismatch, Paging, Result, Sequence};

use crate::call::Purpose;
use crate::engine::Engine;
use crate::tensor::element;
use crate::work::Work;
use crate::{Recording, Tensor, Tensors};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"import type { Sizes } from "../src/caches.js";"#;

#[wasm_bindgen]
extern "C" {
    /// What a cache holds. It has `pages` only if it is paged.
    #[wasm_bindgen(typescript_type = "Sizes")]
    pub type Sizes;

    #[wasm_bindgen(method, indexing_getter)]
    fn count(this: &Sizes, name: &str) -> Option<usize>;
    #[wasm_bindgen(method, indexing_getter)]
    fn flag(this: &Sizes, name: &str) -> bool;
    #[wasm_bindgen(method, indexing_getter)]
    fn word(this: &Sizes, name: &str) -> String;
}

enum Kind {
    Flat(KvCache<Web>),
    Paged(Box<PagedCache<Web>>),
}

/// A cache of either kind. Clones share it.
#[wasm_bindgen]
#[derive(Clone)]
pub struct Cache(Rc<Shared>);

struct Shared {
    kind: RefCell<Kind>,
    sequences: RefCell<BTreeMap<u32, Sequence>>,
    /// Those of each layer's latest step, which keep its bind groups alive for the next.
    latest_tensors: RefCell<BTreeMap<usize, Vec<Tensor>>>,
}

thread_local! {
    /// All caches share the count, so that each refuses the sequences of another.
    static SEQUENCES_SO_FAR: Cell<u32> = const { Cell::new(0) };
}

impl Sizes {
    fn size(&self, name: &str) -> Result<usize> {
        self.count(name).ok_or_else(|| presence(name, "a size", "none"))
    }

    fn shape(&self) -> Result<CacheShape> {
        let head_size = self.size("headSize")?;
        let shape = CacheShape::new(
            self.size("batch")?,
            self.size("keyHeads")?,
            self.size("capacity")?,
            head_size,
        )
        .element(element("type", &self.word("type"))?)
        .ring(self.flag("ring"));
        let value_size = self.count("valueSize").unwrap_or(head_size);
        Ok(if self.flag("latent") {
            shape.latent(value_size)
        } else {
            shape.value_size(value_size)
        })
    }

    fn paging(&self) -> Result<Paging> {
        let or_zero = |name| self.count(name).unwrap_or(0);
        let paging = Paging::new(self.size("pages")?, self.size("pageSize")?)
            .layers(self.count("layers").unwrap_or(1))
            .drafts(or_zero("drafts"));
        Ok(self.count("window").map_or(paging, |left| paging.window(left, or_zero("firstKeys"))))
    }
}

#[wasm_bindgen]
impl Engine {
    /// Allocates a cache, and compiles what it needs.
    #[wasm_bindgen(unchecked_return_type = "Promise<Cache>")]
    pub fn cache(&self, sizes: Sizes, is_paged: bool) -> Promise {
        self.prepared(move |engine| {
            let kind = if is_paged {
                Kind::Paged(PagedCache::new(&engine.own, sizes.shape()?, sizes.paging()?)?.into())
            } else {
                Kind::Flat(KvCache::new(&engine.own, sizes.shape()?)?)
            };
            let (sequences, latest_tensors) = Default::default();
            Ok(Cache(Rc::new(Shared { kind: kind.into(), sequences, latest_tensors })))
        })
    }
}

#[wasm_bindgen]
impl Cache {
    /// Its memory on the device.
    pub fn bytes(&self) -> Outcome<f64> {
        Ok(match &*self.kind()? {
            Kind::Flat(cache) => cache.bytes() as f64,
            Kind::Paged(cache) => cache.bytes() as f64,
        })
    }

    /// Those of a flat cache's items.
    pub fn lengths(&self) -> Outcome<Vec<u64>> {
        Ok(self.flat()?.lengths())
    }

    /// Shortens a flat cache's items.
    #[wasm_bindgen(js_name = truncateItems)]
    pub fn truncate_items(&self, lengths: &[u64]) -> Outcome {
        Ok(self.flat()?.truncate(lengths)?)
    }

    /// Empties a flat cache.
    pub fn reset(&self) -> Outcome {
        self.flat()?.reset();
        Ok(())
    }

    /// Starts an empty sequence.
    pub fn add(&self) -> Outcome<u32> {
        Ok(self.numbered(self.paged()?.add()?))
    }

    /// Starts a copy of a sequence.
    pub fn fork(&self, number: u32) -> Outcome<u32> {
        Ok(self.numbered(self.paged()?.fork(self.sequence(number)?)?))
    }

    /// Ends a sequence.
    pub fn remove(&self, number: u32) -> Outcome {
        self.paged()?.remove(self.sequence(number)?)?;
        self.0.sequences.borrow_mut().remove(&number);
        Ok(())
    }

    /// Makes each sequence a copy of its parent among them.
    pub fn reorder(&self, numbers: &[u32], parents: &[usize]) -> Outcome {
        Ok(self.paged()?.reorder(&self.sequences(numbers)?, parents)?)
    }

    /// Shortens a sequence.
    pub fn truncate(&self, number: u32, length: usize) -> Outcome {
        Ok(self.paged()?.truncate(self.sequence(number)?, length)?)
    }

    /// Records the keeping of one path through a tree of drafts.
    #[wasm_bindgen(js_name = keepPath)]
    pub fn keep_path(&self, number: u32, first_draft: usize, path: &[usize]) -> Outcome<Work> {
        Ok(Work::new(self.paged()?.keep_path(self.sequence(number)?, first_draft, path)?, None))
    }

    /// Makes room for so many new tokens of each sequence.
    pub fn begin(&self, numbers: &[u32], counts: Vec<usize>) -> Outcome {
        Ok(self
            .paged()?
            .begin(&Vec::from_iter(self.sequences(numbers)?.into_iter().zip(counts)))?)
    }

    /// The number of a sequence's tokens.
    pub fn length(&self, number: u32) -> Outcome<usize> {
        Ok(self.paged()?.length(self.sequence(number)?)?)
    }

    /// The pages that no sequence has.
    #[wasm_bindgen(js_name = freePages)]
    pub fn free_pages(&self) -> Outcome<usize> {
        Ok(self.paged()?.free_pages())
    }

    /// A sequence as the bytes of a file.
    #[wasm_bindgen(unchecked_return_type = "Promise<Uint8Array>")]
    #[expect(clippy::await_holding_refcell_ref, reason = "other uses are refused meanwhile")]
    pub fn save(&self, number: u32) -> Promise {
        let cache = self.clone();
        promise(async move {
            let bytes = cache.paged()?.save(cache.sequence(number)?).await?;
            Ok(Uint8Array::new_from_slice(&bytes))
        })
    }

    /// Starts a sequence from such bytes, and submits the filling of its pages.
    #[wasm_bindgen(unchecked_return_type = "Promise<number>")]
    pub fn load(&self, engine: &Engine, bytes: Vec<u8>) -> Promise {
        let (cache, engine) = (self.clone(), engine.own.clone());
        promise(async move {
            let (sequence, recording) = cache.paged()?.load(&bytes)?;
            if let Err(error) = engine.submit(&recording).await {
                drop(recording);
                cache.paged()?.remove(sequence)?;
                return Err(error);
            }
            Ok(cache.numbered(sequence))
        })
    }
}

impl Cache {
    pub(crate) fn append(
        &self,
        layer: usize,
        [k, v]: [&Tensor; 2],
        counts: Option<&[usize]>,
    ) -> Result<Recording> {
        match (&mut *self.kind_for(layer)?, counts) {
            (Kind::Flat(cache), None) => cache.append(k, v),
            (Kind::Flat(cache), Some(counts)) => cache.append_last(k, v, counts),
            (Kind::Paged(cache), None) => cache.append(layer, k, v),
            (Kind::Paged(_), Some(_)) => Err(presence("counts", "only those of begin", "others")),
        }
    }

    pub(crate) fn inputs(&self, layer: usize, q: &Tensor, purpose: Purpose) -> Result<Tensors> {
        match (&*self.kind_for(layer)?, purpose) {
            (Kind::Flat(cache), _) => Ok(cache.inputs(q)),
            (Kind::Paged(cache), Purpose::Recording) => cache.inputs(layer, q),
            (Kind::Paged(cache), Purpose::Planning) => {
                Ok(cache.layouts(q)?.map(|_, layout| q.with_layout(*layout)))
            }
        }
    }

    pub(crate) fn latest_tensors(&self, layer: usize) -> Vec<Tensor> {
        self.0.latest_tensors.borrow().get(&layer).cloned().unwrap_or_default()
    }

    pub(crate) fn remember(&self, layer: usize, tensors: Vec<Tensor>) {
        self.0.latest_tensors.borrow_mut().insert(layer, tensors);
    }

    fn kind(&self) -> Result<RefMut<'_, Kind>> {
        let busy = |_| Error::Order(Mismatch::new("cache", "a wait for its save", "another use"));
        self.0.kind.try_borrow_mut().map_err(busy)
    }

    fn kind_for(&self, layer: usize) -> Result<RefMut<'_, Kind>> {
        let kind = self.kind()?;
        if layer > 0 && matches!(*kind, Kind::Flat(_)) {
            return Err(Error::Value(Mismatch::new("layer", "0, as a KvCache has one", layer)));
        }
        Ok(kind)
    }

    fn flat(&self) -> Result<RefMut<'_, KvCache<Web>>> {
        let flat = RefMut::filter_map(self.kind()?, |kind| match kind {
            Kind::Flat(cache) => Some(cache),
            Kind::Paged(_) => None,
        });
        flat.map_err(|_| presence("cache", "a KvCache", "a PagedCache"))
    }

    fn paged(&self) -> Result<RefMut<'_, PagedCache<Web>>> {
        let paged = RefMut::filter_map(self.kind()?, |kind| match kind {
            Kind::Paged(cache) => Some(&mut **cache),
            Kind::Flat(_) => None,
        });
        paged.map_err(|_| presence("cache", "a PagedCache", "a KvCache"))
    }

    fn numbered(&self, sequence: Sequence) -> u32 {
        let number = SEQUENCES_SO_FAR.get().wrapping_add(1);
        SEQUENCES_SO_FAR.set(number);
        self.0.sequences.borrow_mut().insert(number, sequence);
        number
    }

    fn sequence(&self, number: u32) -> Result<Sequence> {
        let unknown = || Error::Value(Mismatch::new("sequence", "one that this cache has", number));
        self.0.sequences.borrow().get(&number).copied().ok_or_else(unknown)
    }

    fn sequences(&self, numbers: &[u32]) -> Result<Vec<Sequence>> {
        numbers.iter().map(|&number| self.sequence(number)).collect()
    }
}
