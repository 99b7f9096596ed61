//! Builds an [`Attention`] from a JSON description and the tensors that belong to it.

use std::ops::BitOr;
use std::sync::Arc;

use ndarray::{Array, Array1, Array2, Array3, Array4, ArrayD, Dimension};

use super::container::Container;
use super::json::{Fields, Json};
use super::tensor::{StoredTensor, with_axes};
use crate::error::{Error, Result};
use crate::spec::{
    Attention, Custom, Float, GLOBAL_MASK, Part, Pattern, Position, SEGMENT_IDS, Scheme,
};
use crate::tensor::check_stored;

const FIELDS: [&str; 8] =
    ["scale", "query_offset", "causal", "softcap", "dropout", "position", "pattern", "custom"];

const SCHEMES: [(&str, &[&str]); 7] = [
    ("none", &[]),
    ("t5", &["bidirectional", "max_distance"]),
    ("alibi", &[]),
    ("shaw", &["left", "right"]),
    ("xl", &["left", "right"]),
    ("grid", &["shape"]),
    ("deberta", &["max_distance"]),
];

const PARTS: [(&str, &[&str]); 9] = [
    ("window", &["left", "right", "dilation"]),
    ("neighbourhood", &["shape", "size", "dilation"]),
    ("chunks", &["shape", "size", "shift", "before", "after"]),
    ("keys", &["first", "count"]),
    ("global", &["tokens"]),
    ("random", &["count", "seed", "block"]),
    ("blocks", &["size"]),
    ("mask", &[]),
    ("selected", &["rows", "block"]),
];

/// The tensors that belong to the description or the batch, and never go to the device as they are.
#[derive(Default)]
pub(super) struct HostTables {
    alibi_slopes: Option<Array1<f32>>,
    mask: Option<Arc<Array4<bool>>>,
    pub(super) global_mask: Option<Arc<Array2<bool>>>,
    block_mask: Option<Arc<Array3<u32>>>,
    pub(super) segment_ids: Option<Arc<Array2<i64>>>,
}

impl HostTables {
    pub(super) const NAMES: [&str; 5] =
        ["alibi_slopes", "mask", GLOBAL_MASK, "block_mask", SEGMENT_IDS];

    pub(super) fn read(container: &Container) -> Result<Self> {
        if let Some(mask) = container.tensor("mask") {
            check_stored("mask", mask.shape())?;
        }
        Ok(Self {
            alibi_slopes: table(container, "alibi_slopes", StoredTensor::floats)?,
            mask: table(container, "mask", StoredTensor::flags)?.map(Arc::new),
            global_mask: table(container, GLOBAL_MASK, StoredTensor::flags)?.map(Arc::new),
            block_mask: table(container, "block_mask", StoredTensor::counts)?.map(Arc::new),
            segment_ids: table(container, SEGMENT_IDS, StoredTensor::ids)?.map(Arc::new),
        })
    }

    /// A tensor that nothing reads is a sign of a forgotten setting.
    fn check_used(&self, attention: &Attention) -> Result<()> {
        let has = |is_user: fn(&Part) -> bool| attention.pattern.parts.iter().any(is_user);
        let is_alibi = matches!(attention.position.0, Scheme::Alibi { .. });
        let (name, user) = if self.alibi_slopes.is_some() && !is_alibi {
            ("alibi_slopes", "the position scheme alibi")
        } else if self.mask.is_some() && !has(|part| matches!(part, Part::Mask(_))) {
            ("mask", r#"the part {"type": "mask"} in the pattern"#)
        } else if self.global_mask.is_some() && !attention.pattern.has_global_part() {
            (GLOBAL_MASK, r#"the part {"type": "global"} in the pattern"#)
        } else if self.block_mask.is_some() && !has(|part| matches!(part, Part::Blocks { .. })) {
            ("block_mask", r#"the part {"type": "blocks", "size": …} in the pattern"#)
        } else {
            return Ok(());
        };
        Err(Error::presence(name, format!("{user} to use it"), "none"))
    }
}

fn table<'a, T, D: Dimension>(
    container: &Container<'a>,
    name: &str,
    read: fn(&StoredTensor<'a>) -> Result<ArrayD<T>>,
) -> Result<Option<Array<T, D>>> {
    container.tensor(name).map(|tensor| with_axes(name, read(tensor)?)).transpose()
}

/// Whether a text is an object of some of a description's fields, and of nothing else.
pub(super) fn has_only_its_fields(text: &str) -> bool {
    let Ok(json) = Json::parse("description", text) else { return false };
    json.fields(&FIELDS).is_ok_and(|fields| {
        let has = |name| matches!(fields.optional(name, |_| Ok(())), Ok(Some(())));
        // A model's settings have a bare rate of dropout, and often a scale.
        FIELDS.into_iter().any(|name| has(name) && !["dropout", "scale"].contains(&name))
    })
}

/// Also returns the dropout seed, which goes with the inputs.
pub(super) fn attention(json: &Json, tables: &HostTables) -> Result<(Attention, Option<u64>)> {
    let mut attention = Attention::new();
    let mut dropout_seed = None;
    if !json.is_null() {
        let fields = json.fields(&FIELDS)?;
        attention.scale = fields.optional("scale", Json::number)?.map(Float);
        attention.query_offset = fields.optional("query_offset", Json::offset)?;
        attention.causal = fields.optional("causal", Json::boolean)?.unwrap_or(false);
        attention.softcap = fields.optional("softcap", Json::number)?.map(Float);
        if let Some((rate, seed)) = fields.optional("dropout", dropout)? {
            (attention.dropout, dropout_seed) = (Float(rate), Some(seed));
        }
        attention.position =
            fields.optional("position", |json| position(json, tables))?.unwrap_or_default();
        attention.pattern =
            fields.optional("pattern", |json| pattern(json, tables))?.unwrap_or_default();
        attention.custom = fields.optional("custom", custom)?.unwrap_or_default();
    }
    tables.check_used(&attention)?;
    Ok((attention, dropout_seed))
}

fn custom(json: &Json) -> Result<Custom> {
    let fields = json.fields(&["score", "derivative", "visible"])?;
    let body = |name| fields.optional(name, Json::text).map(|text| text.map(Arc::from));
    Ok(Custom {
        score: body("score")?,
        derivative: body("derivative")?,
        visible: body("visible")?,
        ..Custom::new()
    })
}

fn dropout(json: &Json) -> Result<(f32, u64)> {
    let fields = json.fields(&["rate", "seed"])?;
    Ok((fields.required("rate", Json::number)?, fields.required("seed", Json::seed)?))
}

pub(super) fn position(json: &Json, tables: &HostTables) -> Result<Position> {
    let (scheme, fields) = json.typed(&SCHEMES)?;
    let size = |name| fields.required(name, Json::size);
    Ok(match (scheme, &tables.alibi_slopes) {
        ("t5", _) => Position(Scheme::T5 {
            two_way: fields.required("bidirectional", Json::boolean)?,
            max_distance: size("max_distance")?,
        }),
        ("alibi", Some(slopes)) => Position::alibi_with_slopes(slopes.iter().copied()),
        ("alibi", None) => Position::alibi(),
        ("shaw", _) => Position::shaw(size("left")?, size("right")?),
        ("xl", _) => Position::transformer_xl(size("left")?, size("right")?),
        ("grid", _) => Position::grid(&fields.required("shape", sizes)?),
        ("deberta", _) => Position::deberta(fields.optional("max_distance", Json::size)?),
        _ => Position::none(),
    })
}

pub(super) fn pattern(json: &Json, tables: &HostTables) -> Result<Pattern> {
    let parts = json.list()?.iter().map(|json| part(json, tables)).collect::<Result<Vec<_>>>()?;
    let union = parts.into_iter().reduce(Pattern::bitor);
    union.ok_or_else(|| json.mismatch("one or more parts (leave it out for all keys)"))
}

fn part(json: &Json, tables: &HostTables) -> Result<Pattern> {
    let (kind, fields) = json.typed(&PARTS)?;
    let size = |name| fields.required(name, Json::size);
    let size_or_one = |name| fields.optional(name, Json::size).map(|size| size.unwrap_or(1));
    let missing = |name| Error::presence(name, format!("this tensor for the {kind} part"), "none");
    Ok(match kind {
        "window" => {
            Pattern::dilated_window(size("left")?, size("right")?, size_or_one("dilation")?)
        }
        "neighbourhood" | "chunks" => grid_part(kind, &fields)?,
        "keys" => {
            let first = size("first")?;
            Pattern::keys(first..first.saturating_add(size("count")?))
        }
        "global" => {
            let mut pattern =
                Pattern::global(fields.optional("tokens", sizes)?.unwrap_or_default());
            pattern.parts.extend(tables.global_mask.as_ref().map(|_| Part::GlobalMask));
            pattern
        }
        "random" => {
            let seed = fields.required("seed", Json::seed)?;
            Pattern::random_blocks(size("count")?, size_or_one("block")?, seed)
        }
        "selected" => Pattern::selected(size_or_one("rows")?, size_or_one("block")?),
        "blocks" => {
            let counts = tables.block_mask.clone().ok_or_else(|| missing("block_mask"))?;
            Pattern { parts: vec![Part::Blocks { size: size("size")?, counts }] }
        }
        _ => {
            Pattern { parts: vec![Part::Mask(tables.mask.clone().ok_or_else(|| missing("mask"))?)] }
        }
    })
}

fn grid_part(kind: &str, fields: &Fields) -> Result<Pattern> {
    let (shape, size) = (fields.optional("shape", sizes)?, fields.required("size", sizes)?);
    let (shape, axes) = (shape.as_deref(), size.len());
    let list = |name, default| {
        fields.optional(name, sizes).map(|list| list.unwrap_or_else(|| vec![default; axes]))
    };
    if kind == "neighbourhood" {
        return Ok(Pattern::dilated_neighbourhood(shape, &size, &list("dilation", 1)?));
    }
    let shift = fields.optional("shift", |json| json.list()?.iter().map(Json::offset).collect())?;
    let shift = shift.unwrap_or_else(|| vec![0; axes]);
    Ok(Pattern::chunk_window(shape, &size, &shift, &list("before", 0)?, &list("after", 0)?))
}

fn sizes(json: &Json) -> Result<Vec<usize>> {
    json.list()?.iter().map(Json::size).collect()
}
