//! From token ids to vectors, and from logits back to token ids.

use anyhow::{Context, Result, bail};
use wgpu_attention::wgpu::include_wgsl;
use wgpu_attention::{Element, Engine, Recording, Tensor};

use crate::{Operation, Residual, Shader};

/// So many rows of any table are a multiple of the 256 bytes by which bindings are aligned.
const ALIGNED_ROWS: usize = 128;
/// A shader can still count the numbers of such a binding in 32 bits.
const MOST_BINDING_BYTES: u64 = 1 << 31;

/// Starts the hidden state from token ids.
pub struct Embedding {
    /// A large vocabulary's table exceeds one binding, so each of these takes some of its rows.
    pieces: Vec<Operation>,
}

impl Embedding {
    /// `table` is `[vocabulary, width]`, in f32, f16 or bf16.
    pub fn new(engine: &Engine, ids: &Tensor, table: &Tensor, residual: &Residual) -> Result<Self> {
        let layout = table.layout();
        let (&[vocabulary, width @ (1..)], element) = (layout.shape(), layout.element()) else {
            bail!("the embeddings cannot have the shape {:?}", layout.shape());
        };
        let limit = engine.device().limits().max_storage_buffer_binding_size;
        let fitting = limit.min(MOST_BINDING_BYTES) as usize / (width * element.size());
        let piece_rows = (fitting / ALIGNED_ROWS).max(1) * ALIGNED_ROWS;
        let piece =
            |first: usize| {
                let end = vocabulary.min(first + piece_rows);
                let constants = [
                    ("first_id", first as f64),
                    ("end_id", end as f64),
                    ("is_f16", (element == Element::F16).into()),
                    ("is_bf16", (element == Element::BF16).into()),
                ];
                let rows = table.with_layout(layout.narrow(0, first..end)?);
                Shader::new(engine, include_wgsl!("../shaders/embed.wgsl"), width, &constants)
                    .bind(&[ids, &rows, &residual.hidden, &residual.change])
            };
        Ok(Self { pieces: (0..vocabulary).step_by(piece_rows).map(piece).collect::<Result<_>>()? })
    }

    /// The work for the first `rows` ids, which have passed [`check_ids`].
    pub fn recording(&self, rows: usize) -> Result<Recording> {
        let (first, rest) = self.pieces.split_first().context("the vocabulary is empty")?;
        rest.iter()
            .try_fold(first.recording(rows)?, |all, next| Ok(all.then(next.recording(rows)?)))
    }
}

/// Writes the id of the greatest logit in each row of `logits`, which is f32 `[rows, vocabulary]`.
pub fn argmax(engine: &Engine, logits: &Tensor, ids: &Tensor) -> Result<Operation> {
    let vocabulary = logits.layout().shape()[1];
    Shader::new(engine, include_wgsl!("../shaders/argmax.wgsl"), vocabulary, &[])
        .bind(&[logits, ids])
}

/// Refuses ids that have no embedding, as from another model's tokenizer.
pub fn check_ids(ids: &[u32], vocabulary: usize) -> Result<()> {
    match ids.iter().find(|&&id| id as usize >= vocabulary) {
        Some(id) => bail!("the token {id} is outside the model's vocabulary of {vocabulary}"),
        None => Ok(()),
    }
}
