//! The names of a case file's tensors, and what to say about a name that is not known.

use crate::{Error, Input, Result};

/// The tensors that become [inputs](crate::Inputs).
pub(super) const INPUTS: [Input; 16] = [
    Input::Q,
    Input::K,
    Input::V,
    Input::Bias,
    Input::KeyMask,
    Input::QueryMask,
    Input::Sinks,
    Input::T5Table,
    Input::ShawKeys,
    Input::ShawValues,
    Input::XlKeys,
    Input::XlContentBias,
    Input::XlPositionBias,
    Input::QGlobal,
    Input::KGlobal,
    Input::VGlobal,
];

const OTHER_TENSORS: [&str; 7] =
    ["alibi_slopes", "mask", "global_mask", "block_mask", "segment_ids", "key_lengths", "expected"];

/// Below this likeness, from 0 to 1, a name is more likely another word than a misspelling.
const MISSPELT: f64 = 0.6;

/// The usual name of a tensor that a file calls `name`.
pub(super) fn tensor_name(name: &str) -> Result<&'static str> {
    let known = [&INPUTS.map(Input::name)[..], &OTHER_TENSORS, &["query", "key", "value"]].concat();
    Ok(match recognise(name, &known, "tensor")? {
        "query" => "q",
        "key" => "k",
        "value" => "v",
        name => name,
    })
}

/// Finds `name` among `known`, in any letter case. `kind` says what it names.
pub(super) fn recognise(name: &str, known: &[&'static str], kind: &str) -> Result<&'static str> {
    let folded = excerpt(name).to_ascii_lowercase();
    let likeness = |other: &str| strsim::normalized_damerau_levenshtein(&folded, other);
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let nearest = nearest.copied().unwrap_or_default();
    if nearest == folded {
        return Ok(nearest);
    }
    let name = excerpt(name);
    let mut message = format!("unknown {kind} {name:?}: the nearest known one is {nearest:?}");
    if likeness(nearest) < MISSPELT {
        message += &format!(", out of {}", known.join(", "));
    }
    Err(Error::Format(message))
}

/// The start of a text from a file, short enough for a message.
pub(super) fn excerpt(text: &str) -> String {
    const MOST: usize = 80;
    match text.char_indices().nth(MOST) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
