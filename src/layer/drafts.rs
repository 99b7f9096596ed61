//! Refuses a tree of drafts that attention would treat by its slots, and not by its positions.
//!
//! Only rotation follows a call's positions. Kernels know a key by its slot.

use crate::error::{Error, Result};
use crate::ops::Placement;
use crate::runtime::View;
use crate::schedule::Drafts;
use crate::spec::{Attention, Input, Inputs, Part, Scheme};

/// For a packed batch that has been checked. `rows` and `positions` have an entry for each token.
pub(super) fn check(
    attention: &Attention,
    inputs: &Inputs<View>,
    rows: &[Placement],
    positions: &[i64],
) -> Result<()> {
    let (shape, parts) = (attention.shape(inputs)?, &attention.pattern.parts);
    let has_predicate = parts.iter().any(|part| matches!(part, Part::Predicate(_)));
    let hides_on_device = attention.custom.visible.is_some()
        || attention.custom.score.is_some()
        || inputs.has(Input::KeyMask);
    let names_every_key =
        parts.iter().any(|part| matches!(part, Part::Full)) && inputs.batch.segment_ids.is_none();
    for item in 0..shape.batch {
        let own = inputs.batch.rows(item, &shape);
        let Some(first) = rows[own.clone()].first() else { continue };
        let drafts = Drafts { item, first_slot: first.position, positions: &positions[own] };
        // With nothing to hide a sibling, each token follows all those before it, whatever its angle.
        let is_chain =
            !has_predicate && !hides_on_device && drafts.positions.is_sorted_by(|a, b| a < b);
        let Some(moved) = drafts.moved().next().filter(|_| !is_chain) else { continue };
        if let Some(term) = term_by_slot(attention) {
            return Err(refusal(&term, moved));
        }
        let is_the_tree = has_predicate && !hides_on_device;
        if !names_every_key
            && let Some(misled) =
                drafts.first_misled(attention, shape, &inputs.batch, is_the_tree)?
        {
            return Err(refusal("the pattern, with any segment_ids,", misled));
        }
    }
    Ok(())
}

fn term_by_slot(attention: &Attention) -> Option<String> {
    if attention.position.0 != Scheme::None {
        Some(format!("the position scheme {}", attention.position.0.name()))
    } else if attention.drops_weights() {
        Some("dropout".into())
    } else {
        let function = attention.custom.function_of_positions()?;
        Some(format!("the custom {function} (read positions from a tensor)"))
    }
}

fn refusal(cause: &str, (slot, position): (i64, i64)) -> Error {
    let expected = format!("each token's place in the cache, since {cause} goes by that");
    Error::value("positions", expected, format!("{position} for the token at {slot}"))
}
