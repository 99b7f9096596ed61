//! The shape and the pattern that `compare` times.

use std::fmt;

use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use indicatif::HumanBytes;
use wgpu_attention::case::parse_pattern;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, HostTensor, Layout, Layouts, MAX_LENGTH, Pattern,
};

use super::Method;
use crate::failure::{Failure, Result};
use crate::passes::Given;
use crate::sample::noise;

#[derive(Args)]
pub(super) struct Workload {
    /// Batch items
    #[arg(long, value_name = "N", default_value = "1", value_parser = positive())]
    batch: usize,
    /// Query heads
    #[arg(long, value_name = "N", default_value = "4", value_parser = positive())]
    heads: usize,
    /// Key and value heads [default: as many as query heads]
    #[arg(long, value_name = "N", value_parser = positive())]
    key_heads: Option<usize>,
    /// The size of a query, key or value
    #[arg(long, value_name = "N", default_value = "16", value_parser = positive())]
    head_size: usize,
    /// The type that inputs and outputs are stored in
    #[arg(long, value_enum, default_value = "f32")]
    element: ElementFlag,
    /// Hide later keys, from dense and sparse attention alike
    #[arg(long)]
    causal: bool,
    /// Time the forward and the backward pass together
    #[arg(long)]
    pub(super) backward: bool,
    /// Keys on each side of a query
    #[arg(long, value_name = "N", default_value = "16")]
    window: usize,
    /// The distance between the window's keys
    #[arg(long, value_name = "N", default_value = "1")]
    dilation: usize,
    /// Global tokens, at the start
    #[arg(long, value_name = "N", default_value = "2")]
    global: usize,
    /// Random keys, or blocks of keys, for each query
    #[arg(long, value_name = "N", default_value = "3")]
    random: usize,
    /// The size of a random block
    #[arg(long, value_name = "N", default_value = "1")]
    block: usize,
    /// The sparse pattern as a case file lists its parts, in place of the five flags above
    #[arg(long, value_name = "JSON")]
    #[arg(conflicts_with_all = ["window", "dilation", "global", "random", "block"])]
    pattern: Option<String>,
    /// The seed of the inputs and of --random
    #[arg(long, value_name = "N", default_value = "42")]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum ElementFlag {
    F32,
    F16,
    Bf16,
}

pub(super) fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=MAX_LENGTH as u64)
}

impl Workload {
    pub(super) fn element(&self) -> Element {
        match self.element {
            ElementFlag::F32 => Element::F32,
            ElementFlag::F16 => Element::F16,
            ElementFlag::Bf16 => Element::BF16,
        }
    }

    pub(super) fn attention(&self, method: Method, tokens: usize) -> Result<Attention> {
        let pattern = match (method, &self.pattern) {
            (Method::Staged | Method::Fused, _) => Pattern::full(),
            (Method::Sparse, Some(json)) => parse_pattern(json)?,
            (Method::Sparse, None) if self.global > tokens => {
                let global = self.global;
                return Err(Failure::Input(format!("--global {global} is past {tokens} tokens")));
            }
            (Method::Sparse, None) => {
                Pattern::dilated_window(self.window, self.window, self.dilation)
                    | Pattern::global(0..self.global)
                    | Pattern::random_blocks(self.random, self.block, self.seed)
            }
        };
        Ok(Attention::new().causal(self.causal).pattern(pattern))
    }

    /// The layouts of `q`, `k` and `v`.
    fn layouts(&self, tokens: usize) -> [Layout; 3] {
        self.shapes(tokens).map(|shape| Layout::new(self.element(), shape))
    }

    fn shapes(&self, tokens: usize) -> [[usize; 4]; 3] {
        let key_heads = self.key_heads.unwrap_or(self.heads);
        [self.heads, key_heads, key_heads].map(|heads| [self.batch, heads, tokens, self.head_size])
    }

    pub(super) fn arrays(&self, tokens: usize) -> Result<Arrays<'static>> {
        let [q, k, v] = self.shapes(tokens);
        Ok(Arrays::new(self.tensor(q, 0)?, self.tensor(k, 1)?, self.tensor(v, 2)?))
    }

    pub(super) fn given(&self, tokens: usize) -> Result<Option<Given<'static>>> {
        let [output, ..] = self.shapes(tokens);
        self.backward.then(|| Ok(Given::new(self.tensor(output, 3)?))).transpose()
    }

    fn tensor(&self, shape: [usize; 4], index: u64) -> Result<HostTensor<'static>> {
        Ok(HostTensor::from(noise(shape, self.seed.wrapping_add(index))?).cast(self.element()))
    }

    /// The checks that need no device.
    pub(super) fn check(&self, tokens: usize, methods: &[Method]) -> Result<()> {
        let [q, k, v] = self.layouts(tokens);
        for &method in methods {
            self.attention(method, tokens)?.shape(&Layouts::new(q, k, v))?;
        }
        Ok(())
    }

    /// Refuses inputs that no buffer can hold, before the host makes them.
    pub(super) fn check_fits(&self, tokens: usize, engine: &Engine) -> Result<()> {
        let [q, ..] = self.layouts(tokens);
        let (size, most) = (q.buffer_size(), engine.device().limits().max_buffer_size);
        if size > most {
            return Err(Failure::Input(format!(
                "past a limit: at {tokens} tokens q takes {}, and the largest buffer holds {}",
                HumanBytes(size),
                HumanBytes(most)
            )));
        }
        Ok(())
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { batch, heads, head_size, window, dilation, global, random, block, .. } = *self;
        let only_if = |is_set: bool, text: String| if is_set { text } else { String::new() };
        let shape = [
            only_if(batch > 1, format!("{batch} items of ")),
            format!("{heads} heads of {head_size}"),
            self.key_heads.map_or_else(String::new, |heads| format!(" over {heads} key heads")),
            format!(", {}", self.element()),
            only_if(self.causal, ", causal".into()),
            only_if(self.backward, ", forward and backward".into()),
        ];
        let pattern = self.pattern.clone().unwrap_or_else(|| {
            let gaps = only_if(dilation > 1, format!(" at dilation {dilation}"));
            let drawn = if block > 1 { format!("blocks of {block}") } else { "keys".into() };
            format!("window {window} each side{gaps}, {global} global, {random} random {drawn}")
        });
        write!(formatter, "{}; sparse: {pattern}", shape.concat())
    }
}
