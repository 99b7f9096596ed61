//! The names of a case file's tensors, and what to say about a name that is not known.

use std::sync::LazyLock;

use super::description::HostTables;
use crate::error::{Error, Result};
use crate::spec::{GRAD_LSE, GRAD_OUTPUT, Input, KEY_STARTS, PADDED_LENGTHS, QUERY_STARTS};

const OTHER_TENSORS: [&str; 11] = [
    "key_lengths",
    PADDED_LENGTHS,
    QUERY_STARTS,
    KEY_STARTS,
    Input::PageTable.name(),
    "expected",
    GRAD_OUTPUT,
    GRAD_LSE,
    "query",
    "key",
    "value",
];

/// Below this likeness, from 0 to 1, a name is more likely another word than a misspelling.
const MISSPELT: f64 = 0.6;

/// The usual name of a tensor that a file calls `name`.
pub(super) fn tensor_name(name: &str) -> Result<&'static str> {
    let mut known = [&Input::ALL.map(Input::name)[..], &HostTables::NAMES, &OTHER_TENSORS].concat();
    known.extend(expected_gradients().map(|(_, name)| name));
    Ok(match recognise(name, &known, "tensor")? {
        "query" => "q",
        "key" => "k",
        "value" => "v",
        name => name,
    })
}

/// What follows `user_`, in the name of a tensor of the caller's own.
pub(super) fn user_name(name: &str) -> Option<&str> {
    let (prefix, rest) = name.split_once('_')?;
    prefix.eq_ignore_ascii_case("user").then_some(rest)
}

/// The input that a tensor of the caller's own becomes, after so many `earlier` ones.
pub(super) fn user_input(earlier: usize, name: &str) -> Result<Input> {
    let expected = || format!("at most {} tensors of the caller's own", Input::USERS.len());
    Input::USERS
        .get(earlier)
        .copied()
        .ok_or_else(|| Error::limit(excerpt(name), expected(), "more"))
}

/// Each input that has a gradient, with the name of the tensor that holds the expected one.
pub(super) fn expected_gradients() -> impl Iterator<Item = (Input, &'static str)> {
    static NAMES: LazyLock<Vec<(Input, String)>> = LazyLock::new(|| {
        let inputs = Input::ALL.into_iter().filter(|input| input.is_differentiable());
        inputs.map(|input| (input, format!("expected_{}", input.gradient_name()))).collect()
    });
    NAMES.iter().map(|(input, name)| (*input, name.as_str()))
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

/// Whether `name` is `key` with a slip or two, or cut short.
pub(super) fn resembles(name: &str, key: &str) -> bool {
    let folded = excerpt(name.trim()).to_ascii_lowercase();
    strsim::damerau_levenshtein(&folded, key) <= 2 || (folded.len() > 2 && key.starts_with(&folded))
}

/// The start of a text from a file, short enough for a message.
pub(super) fn excerpt(text: &str) -> String {
    const MOST: usize = 80;
    match text.char_indices().nth(MOST) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
