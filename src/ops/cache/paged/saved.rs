//! One sequence's keys and values as a safetensors file. `docs/serving.md` gives the format.

use std::collections::HashMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::book::{Brings, Stream};
use super::growth::Moves;
use super::mover::Route;
use super::{PagedCache, Sequence};
use crate::error::{Error, Result};
use crate::ops::cache::{Mark, Provenance};
use crate::runtime::{Commands, Resource, Usage};
use crate::spec::PageList;
use crate::tensor::{Element, reserved};

const VERSION_FIELD: &str = "attention_cache_version";
/// Version 1 lacks the tensor `provenance`.
const VERSIONS: [&str; 2] = ["1", "2"];
/// What the file's tensor `sizes` holds. The last two are indices of [`ELEMENTS`].
const SIZES: [&str; 6] =
    ["layers", "key_heads", "head_size", "value_size", "the keys' type", "the values' type"];
const ELEMENTS: [Element; 4] = [Element::F32, Element::F16, Element::BF16, Element::I8];

impl PagedCache {
    pub(crate) async fn save(&self, sequence: Sequence) -> Result<Vec<u8>> {
        let (runtime, pools) = (self.runtime().for_own_work(), &self.cache.pools);
        let (stream, moves, mark, latest) = {
            let journal = self.cache.journal();
            let (book, stream) = (&journal.book, journal.book.stream(sequence)?);
            (stream.clone(), book.held_slots(stream), book.mark(stream)?, journal.latest())
        };
        for pool in pools {
            if !pool.ledger.vouches(&runtime, mark, latest).await? {
                let expected = "one whose steps have all been submitted";
                return Err(Error::order(
                    "sequence",
                    expected,
                    "one with keys that the device lacks",
                ));
            }
        }
        let layer_bytes = self.mover.packed_bytes(moves.len());
        let mut records = reserved("the saved cache", layer_bytes as u64 * pools.len() as u64)?;
        let room = self.mover.packed_bytes(moves.len().min(self.mover.most_slots()));
        let packed =
            runtime.watch(|| runtime.zeroed_buffer("the saved cache", room as u64)).await?;
        for pool in pools {
            for moves in moves.chunks(self.mover.most_slots()) {
                let route = Route::Pack(Resource::whole(&packed));
                runtime.submit(&self.mover.commands(pool, route, moves)?).await?;
                let size = self.mover.packed_bytes(moves.len());
                let keep = |bytes: &[u8]| records.extend_from_slice(&bytes[..size]);
                runtime.read(&packed, 0..size as u64, keep).await?;
            }
        }
        let sizes = words(&self.sizes());
        let positions = words(&[stream.length, stream.list.freed.start, stream.list.freed.end]);
        let of_layer = |layer: usize| stream.provenance.get(layer).copied().unwrap_or_default();
        let provenance = (0..pools.len()).flat_map(|layer| of_layer(layer).0);
        let provenance: Vec<_> = provenance.flat_map(u32::to_le_bytes).collect();
        let checksum = checksum([&sizes, &positions, &records, &provenance]);
        let tensors = [
            ("sizes", Dtype::U32, vec![SIZES.len()], &sizes[..]),
            ("positions", Dtype::U32, vec![3], &positions),
            ("records", Dtype::U8, self.records_shape(moves.len()).into(), &records),
            ("provenance", Dtype::U32, vec![pools.len(), 3], &provenance),
            ("checksum", Dtype::U32, vec![1], &checksum),
        ];
        let tensors = tensors.map(|(name, element, shape, bytes)| {
            TensorView::new(element, shape, bytes).map(|view| (name, view))
        });
        let tensors: Vec<_> = tensors.into_iter().collect::<Result<_, _>>().map_err(damaged)?;
        let metadata = HashMap::from([(VERSION_FIELD.into(), VERSIONS[1].into())]);
        safetensors::serialize(tensors, Some(metadata)).map_err(damaged)
    }

    pub(crate) fn load(&mut self, bytes: &[u8]) -> Result<(Sequence, Commands)> {
        self.check_between_steps()?;
        let file = SavedFile::read(bytes)?;
        self.check_sizes(file.sizes)?;
        let [length, start, end] = file.positions;
        if start > end
            || end > length
            || file.records.shape() != self.records_shape(length - (end - start))
        {
            return Err(damaged("its records do not fit its positions"));
        }
        let list =
            PageList { pages: Vec::new(), freed: if start < end { start..end } else { 0..0 } };
        let stream =
            Stream { length, list, provenance: file.provenance.into(), is_loaded: length > 0 };
        let (write, (sequence, commands)) = self.cache.journal().begin(|book, write| {
            let unpack = |moves: &Moves| self.unpack(write, file.records.data(), moves);
            Ok(((write, book.add_filled(write, stream, unpack)?), Brings::KnownKeys))
        })?;
        Ok((sequence, self.in_every_layer(commands, write)))
    }

    fn unpack(&self, write: u64, mut bytes: &[u8], moves: &Moves) -> Result<Commands> {
        let mut commands = Commands::new(self.runtime());
        for pool in &self.cache.pools {
            for moves in moves.chunks(self.mover.most_slots()) {
                let own;
                (own, bytes) = bytes.split_at(self.mover.packed_bytes(moves.len()));
                let packed =
                    self.runtime().filled_buffer("the saved cache", Usage::Storage, own)?;
                let (records, follows) = (Resource::whole(&packed), Mark::EMPTY);
                let route = Route::Unpack { records, write, follows };
                commands.append(self.mover.commands(pool, route, moves)?);
            }
        }
        Ok(commands)
    }

    fn sizes(&self) -> [usize; 6] {
        let index = |element| ELEMENTS.iter().position(|&known| known == element).unwrap_or(0);
        let (shape, [keys, values]) = (&self.cache.shape, self.cache.shape.elements.map(index));
        [
            self.cache.pools.len(),
            shape.key_heads,
            shape.head_size,
            shape.stored_value_size(),
            keys,
            values,
        ]
    }

    fn check_sizes(&self, saved: [usize; 6]) -> Result<()> {
        let Some(index) = (0..SIZES.len()).find(|&index| saved[index] != self.sizes()[index])
        else {
            return Ok(());
        };
        let (name, sizes) = (format!("{} of the saved cache", SIZES[index]), [self.sizes(), saved]);
        if index < 4 {
            let [own, found] = sizes.map(|sizes| match sizes[index] {
                0 if SIZES[index] == "value_size" => "that of a latent cache".into(),
                size => size.to_string(),
            });
            return Err(Error::shape(name, own, found));
        }
        let [own, found] =
            sizes.map(|sizes| ELEMENTS.get(sizes[index]).map_or("another", |known| known.name()));
        Err(Error::element(name, own, found))
    }

    fn records_shape(&self, held: usize) -> [usize; 4] {
        [self.cache.pools.len(), held, self.cache.shape.key_heads, self.mover.record_bytes()]
    }
}

/// A file whose version and checksum are right.
struct SavedFile<'a> {
    sizes: [usize; 6],
    /// The length, and the start and the end of the freed keys.
    positions: [usize; 3],
    records: TensorView<'a>,
    provenance: Vec<Provenance>,
}

impl<'a> SavedFile<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self> {
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let version = match header.metadata().as_ref().and_then(|all| all.get(VERSION_FIELD)) {
            Some(version) if VERSIONS.contains(&version.as_str()) => version,
            Some(other) => {
                let reason =
                    format!("it has version {other:?}, and this release reads {VERSIONS:?}");
                return Err(Error::Format(format!("a saved cache of another release: {reason}")));
            }
            None => return Err(damaged(format!("it has no {VERSION_FIELD}"))),
        };
        let file = SafeTensors::deserialize(bytes).map_err(damaged)?;
        let [sizes, positions, records, stored] = ["sizes", "positions", "records", "checksum"]
            .map(|name| file.tensor(name).map_err(damaged));
        let (sizes, positions, records) = (sizes?, positions?, records?);
        let provenance = match version == VERSIONS[0] {
            true => &[],
            false => file.tensor("provenance").map_err(damaged)?.data(),
        };
        if stored?.data() != checksum([sizes.data(), positions.data(), records.data(), provenance])
        {
            return Err(damaged("its checksum is wrong"));
        }
        if records.dtype() != Dtype::U8 {
            return Err(damaged("its records are not bytes"));
        }
        let layers = provenance.as_chunks().0.as_chunks().0.iter();
        let provenance = layers.map(|words| Provenance(words.map(u32::from_le_bytes))).collect();
        Ok(Self { sizes: numbers(&sizes)?, positions: numbers(&positions)?, records, provenance })
    }
}

fn words(numbers: &[usize]) -> Vec<u8> {
    numbers.iter().flat_map(|&number| (number as u32).to_le_bytes()).collect()
}

fn numbers<const COUNT: usize>(tensor: &TensorView<'_>) -> Result<[usize; COUNT]> {
    let words = tensor.data().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word) as usize);
    let numbers = Vec::from_iter(words).try_into();
    numbers.map_err(|_| damaged(format!("a list lacks its {COUNT} numbers")))
}

fn checksum(parts: [&[u8]; 4]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    parts.into_iter().for_each(|part| hasher.update(part));
    hasher.finalize().to_le_bytes()
}

fn damaged(reason: impl std::fmt::Display) -> Error {
    Error::Format(format!("not a whole saved cache: {reason}"))
}
