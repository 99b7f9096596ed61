//! Each position scheme, with seeded tables.

use wgpu_attention::{Attention, HostTensor, Input, Position};

use crate::drawn::Scheme;
use crate::support::noise;

pub(crate) const SCHEMES: [Scheme; 6] =
    [Scheme::None, Scheme::T5, Scheme::Alibi, Scheme::ShawWithValues, Scheme::Xl, Scheme::Deberta];

pub(crate) type Tables = Vec<(Input, HostTensor<'static>)>;

/// Plain attention under a scheme, with its tables.
pub(crate) fn under(scheme: Scheme, heads: usize, sizes: (usize, usize)) -> (Attention, Tables) {
    let (position, tables) = position(scheme, heads, sizes);
    let attention = Attention::new().position(position);
    match scheme {
        Scheme::Deberta => (attention.scale(deberta_scale(sizes.0)), tables),
        _ => (attention, tables),
    }
}

pub(crate) fn deberta_scale(head_size: usize) -> f32 {
    (3.0 * head_size as f32).sqrt().recip()
}

/// The tables reach 9 keys back and 3 ahead, so that longer inputs pass their ends.
fn position(scheme: Scheme, heads: usize, sizes: (usize, usize)) -> (Position, Tables) {
    let table = |input, shape: &[usize]| (input, noise(shape, input as u64).into());
    let shaw_keys = table(Input::ShawKeys, &[heads, 13, sizes.0]);
    match scheme {
        Scheme::None => (Position::none(), vec![]),
        Scheme::T5 => (Position::t5_two_way(9), vec![table(Input::T5Table, &[12, heads])]),
        Scheme::Alibi => (Position::alibi(), vec![]),
        Scheme::Shaw => (Position::shaw(9, 3), vec![shaw_keys]),
        Scheme::ShawWithValues => {
            (Position::shaw(9, 3), vec![shaw_keys, table(Input::ShawValues, &[1, 13, sizes.1])])
        }
        Scheme::Xl => {
            let keys = table(Input::XlKeys, &[heads, 13, sizes.0]);
            let [content, position] = [Input::XlContentBias, Input::XlPositionBias]
                .map(|input| table(input, &[heads, sizes.0]));
            (Position::transformer_xl(9, 3), vec![keys, content, position])
        }
        Scheme::Deberta => {
            let tables = [Input::DebertaKeys, Input::DebertaQueries];
            (
                Position::deberta(Some(9)),
                tables.map(|input| table(input, &[heads, 8, sizes.0])).into(),
            )
        }
        Scheme::Grid | Scheme::Custom => unreachable!("they need more than sizes"),
    }
}
