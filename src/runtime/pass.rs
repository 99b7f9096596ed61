//! Finds the buffers and bind groups of a compute pass.
//!
//! A pass's *words* are its parameters and its inline tables. Usually they get a new buffer. A
//! step's are copied to a shared one just before its pass, in the same encoder. So its bindings stay
//! the same from token to token, and two steps before one submit each see their own words.

use std::collections::HashMap;
use std::ops::Range;

use super::commands::{BoundShader, Program};
use super::scratch::Buffers;
use super::view::Memory;
use super::{Buffer, ComputePass, Contents, Launch, Limits, Runtime, Usage, lock};
use crate::error::Result;

/// The sizes of the shared buffer.
const SHARED_BYTES: Range<u64> = 256 << 10..ComputePass::MOST_UPLOAD_BYTES;
/// A step's tables get at least this much room, and then powers of two, so that they seldom move.
const LEAST_TABLE_BYTES: u64 = 4 << 10;

/// Some workgroups of a dispatch.
pub(super) type Piece<'a> = (&'a Program, Range<usize>);

#[derive(Default)]
struct PassWords<'a> {
    bytes: Vec<u8>,
    /// Of each piece.
    parameters: Vec<Range<u64>>,
    /// A model's layers have equal tables, which are stored once.
    tables: HashMap<&'a [u8], Range<u64>>,
}

impl<'a> PassWords<'a> {
    fn new(pieces: &[Piece<'a>], limits: Limits, is_step: bool) -> Self {
        let (mut all, mut tables) = (Self::default(), Vec::new());
        for (program, workgroups) in pieces {
            let mut words = Vec::new();
            if let Program::Own(shader) = program {
                words.clone_from(&shader.words);
                words[shader.first_workgroup] = workgroups.start as u32;
                tables.extend(shader.bindings.iter().filter_map(|(memory, _)| match memory {
                    Memory::Inline(table) => Some(&**table),
                    _ => None,
                }));
            }
            let place = all.push(bytemuck::cast_slice(&words), 0, limits.uniform_alignment as u64);
            all.parameters.push(place);
        }
        for table in tables {
            if !all.tables.contains_key(table) {
                let rounded = (table.len() as u64).next_power_of_two().max(LEAST_TABLE_BYTES);
                let room = if is_step { rounded.min(limits.binding_bytes / 16 * 16) } else { 0 };
                let place = all.push(table, room, limits.alignment);
                all.tables.insert(table, place);
            }
        }
        all
    }

    fn push(&mut self, bytes: &[u8], room: u64, alignment: u64) -> Range<u64> {
        let start = (self.bytes.len() as u64).next_multiple_of(alignment);
        let end = start + room.max(bytes.len() as u64).next_multiple_of(16);
        self.bytes.resize(end as usize, 0);
        self.bytes[start as usize..][..bytes.len()].copy_from_slice(bytes);
        start..end
    }
}

impl Runtime {
    pub(super) fn pass_of(
        &self,
        pieces: &[Piece<'_>],
        scratch: &Buffers,
        is_step: bool,
    ) -> Result<ComputePass> {
        if pieces.is_empty() {
            return Ok(ComputePass::default());
        }
        let PassWords { bytes, parameters, tables } =
            PassWords::new(pieces, self.limits(), is_step);
        let is_shared =
            is_step && bytes.len() as u64 <= SHARED_BYTES.end && self.device.takes_uploads();
        let words = if is_shared {
            self.shared_words(bytes.len() as u64)?
        } else {
            self.filled_buffer("parameters", Usage::Words, &bytes)?
        };
        let bind = |shader: &BoundShader, parameters| {
            let storage = shader.bindings.iter().map(|(memory, bytes)| match memory {
                Memory::Buffer(buffer) => (buffer.clone(), bytes.clone()),
                Memory::Scratch(name) => (scratch.get(*name).clone(), bytes.clone()),
                Memory::Inline(table) => (words.clone(), tables[&**table].clone()),
            });
            let bindings: Vec<_> =
                [(words.clone(), parameters)].into_iter().chain(storage).collect();
            if is_shared {
                self.kept_group(&shader.pipeline, &bindings)
            } else {
                self.device.bind(&shader.pipeline, &bindings)
            }
        };
        let launches = pieces.iter().zip(parameters).map(|((program, workgroups), parameters)| {
            Ok(match program {
                Program::Own(shader) => Launch::Own {
                    pipeline: shader.pipeline.clone(),
                    group: bind(shader, parameters)?,
                    workgroups: workgroups.len() as u32,
                },
                Program::Foreign(dispatch) => Launch::Foreign(dispatch.clone()),
            })
        });
        let launches = launches.collect::<Result<_>>()?;
        Ok(ComputePass { upload: is_shared.then_some((words, bytes)), launches })
    }

    fn shared_words(&self, size: u64) -> Result<Buffer> {
        let mut shared = lock(&self.shared.words);
        if let Some(buffer) = shared.as_ref().filter(|buffer| buffer.size() >= size) {
            return Ok(buffer.clone());
        }
        self.check_buffer_size("parameters", size)?;
        let size = size.next_power_of_two().max(SHARED_BYTES.start).min(self.limits().buffer_bytes);
        let buffer =
            self.device.buffer("attention parameters", Usage::Words, Contents::Zeros(size))?;
        Ok(shared.insert(buffer).clone())
    }
}
