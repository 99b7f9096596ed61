//! Checks that a description and its inputs fit together.

use crate::inputs::{Filled, MAX_STREAM};
use crate::position::{Scheme, T5Buckets};
use crate::shape::Extent::{Exactly, OrOne};
use crate::shape::check_shape;
use crate::{
    Attention, Error, Input, Inputs, Layout, Layouts, MAX_HEAD_SIZE, MAX_LENGTH, Result, Shape,
};

const GLOBAL_INPUTS: [Input; 3] = [Input::QGlobal, Input::KGlobal, Input::VGlobal];

/// Each table, the scheme that it belongs to, and whether that scheme needs it.
pub(crate) const TABLES: [(Input, &str, bool); 6] = [
    (Input::T5Table, "t5", true),
    (Input::ShawKeys, "shaw", true),
    (Input::ShawValues, "shaw", false),
    (Input::XlKeys, "xl", true),
    (Input::XlContentBias, "xl", true),
    (Input::XlPositionBias, "xl", true),
];

impl Attention {
    /// Checks the description against its inputs, and returns the sizes of the call.
    ///
    /// Every call does this itself. For host arrays, pass [`Arrays::layouts`](crate::Arrays).
    pub fn shape<T: AsRef<Layout>>(&self, inputs: &Inputs<T>) -> Result<Shape> {
        let layouts = inputs.map(|_, tensor| *tensor.as_ref());
        let shape = read_shape(&layouts)?;
        self.check_presence(&layouts)?;
        for (input, layout) in layouts.iter() {
            self.check_input(input, layout, &shape)?;
        }
        check_filled(&layouts.filled, &shape)?;
        self.check_settings(&shape)?;
        Ok(shape)
    }

    /// The checks that need no tensor.
    pub(crate) fn check_settings(&self, shape: &Shape) -> Result<()> {
        if let Some(scale) = self.scale.filter(|scale| !scale.is_finite()) {
            return Err(Error::value("scale", "a finite number", scale));
        }
        if let Some(cap) = self.softcap.filter(|&cap| !cap.is_normal() || cap < 0.0) {
            return Err(Error::value("softcap", "a positive finite number", cap));
        }
        let offset = self.query_offset.unwrap_or(0).unsigned_abs();
        let lengths = [
            ("queries", shape.queries as u64),
            ("keys", shape.keys as u64),
            ("batch items", shape.batch as u64),
            ("heads", shape.heads as u64),
            ("the size of query_offset", offset),
        ];
        if let Some((name, length)) = lengths.iter().find(|(_, n)| *n > MAX_LENGTH as u64) {
            return Err(Error::limit(name, format!("at most {MAX_LENGTH}"), length));
        }
        if let Scheme::Alibi { slopes: Some(slopes) } = &self.position.0 {
            check_shape("alibi_slopes", &[slopes.len()], &[Exactly(shape.heads)])?;
            if let Some(slope) = slopes.iter().find(|slope| !slope.is_finite()) {
                return Err(Error::value("alibi_slopes", "finite numbers", slope));
            }
        }
        if let Some(ids) = &self.segment_ids {
            check_shape("segment_ids", ids.shape(), &[OrOne(shape.batch), Exactly(shape.keys)])?;
        }
        self.pattern.check(shape)
    }

    fn check_presence(&self, layouts: &Layouts) -> Result<()> {
        let scheme = self.position.0.name();
        for (table, owner, _) in TABLES {
            if layouts.has(table) && owner != scheme {
                let expected = format!("the position scheme {owner} to use it");
                return Err(Error::presence(table, expected, format!("the scheme {scheme}")));
            }
        }
        for (table, owner, is_needed) in TABLES {
            if is_needed && owner == scheme && !layouts.has(table) {
                let expected = format!("this tensor for the position scheme {scheme}");
                return Err(Error::presence(table, expected, "none"));
            }
        }
        let Some(given) = GLOBAL_INPUTS.into_iter().find(|&input| layouts.has(input)) else {
            return Ok(());
        };
        if let Some(absent) = GLOBAL_INPUTS.into_iter().find(|&input| !layouts.has(input)) {
            return Err(Error::presence(absent, format!("this tensor beside {given}"), "none"));
        }
        if !self.pattern.has_global_part() {
            return Err(Error::presence(given, "a global part in the pattern to use it", "none"));
        }
        Ok(())
    }

    fn check_input(&self, input: Input, layout: &Layout, shape: &Shape) -> Result<()> {
        if !input.is_mask() && !layout.element().is_float() {
            return Err(Error::element(input, "f32, f16 or bf16", layout.element()));
        }
        let &Shape { batch, heads, key_heads, queries, keys, head_size, value_size } = shape;
        let distances = match self.position.0 {
            Scheme::Shaw { left, right } | Scheme::Xl { left, right } => {
                left.saturating_add(right).saturating_add(1)
            }
            _ => 0,
        };
        let expected: &[_] = match input {
            Input::Q | Input::QGlobal => &[batch, heads, queries, head_size].map(Exactly),
            Input::K | Input::KGlobal => &[batch, key_heads, keys, head_size].map(Exactly),
            Input::V | Input::VGlobal => &[batch, key_heads, keys, value_size].map(Exactly),
            Input::Bias => &[batch, heads, queries, keys].map(OrOne),
            Input::KeyMask => &[OrOne(batch), Exactly(keys)],
            Input::QueryMask => &[OrOne(batch), Exactly(queries)],
            Input::Sinks => &[Exactly(heads)],
            Input::T5Table => return self.check_t5_table(layout, heads),
            Input::ShawKeys => &[OrOne(heads), Exactly(distances), Exactly(head_size)],
            Input::ShawValues => &[OrOne(heads), Exactly(distances), Exactly(value_size)],
            Input::XlKeys => &[heads, distances, head_size].map(Exactly),
            Input::XlContentBias | Input::XlPositionBias => &[heads, head_size].map(Exactly),
        };
        check_shape(input, layout.shape(), expected)
    }

    fn check_t5_table(&self, table: &Layout, heads: usize) -> Result<()> {
        let fits = match *table.shape() {
            [_] => true,
            [_, columns] => columns == heads || columns == 1,
            _ => false,
        };
        if !fits {
            let found = format!("{:?}", table.shape());
            let hint = if table.shape().first() == Some(&heads) { " (transposed?)" } else { "" };
            let expected = format!("[buckets, {heads}] or [buckets]");
            return Err(Error::shape(Input::T5Table, expected, found + hint));
        }
        if let Scheme::T5 { two_way, max_distance } = self.position.0 {
            T5Buckets::check(two_way, table.shape()[0], max_distance)?;
        }
        Ok(())
    }
}

fn read_shape(layouts: &Layouts) -> Result<Shape> {
    let [batch, heads, queries, head_size] = layouts.required(Input::Q).dims();
    let [_, key_heads, keys, _] = layouts.required(Input::K).dims();
    let [.., value_size] = layouts.required(Input::V).dims();
    if key_heads == 0 || heads % key_heads != 0 {
        let expected = format!("a number of heads that divides the {heads} of q");
        return Err(Error::shape(Input::K, expected, key_heads));
    }
    for (input, size) in [(Input::Q, head_size), (Input::V, value_size)] {
        let expected = || format!("a head size of 1 to {MAX_HEAD_SIZE}");
        match size {
            0 => return Err(Error::shape(input, expected(), size)),
            1..=MAX_HEAD_SIZE => {}
            _ => return Err(Error::limit(input, expected(), size)),
        }
    }
    Ok(Shape { batch, heads, key_heads, queries, keys, head_size, value_size })
}

fn check_filled(filled: &Filled, shape: &Shape) -> Result<()> {
    let (items, longest, most) = match filled {
        Filled::All => return Ok(()),
        Filled::Prefix(lengths) => {
            (lengths.len(), lengths.iter().max().map(|&n| n as u64), shape.keys as u64)
        }
        Filled::Ring(lengths) => {
            let most = if shape.keys == 0 { 0 } else { MAX_STREAM };
            (lengths.len(), lengths.iter().max().copied(), most)
        }
    };
    check_shape("key_lengths", &[items], &[Exactly(shape.batch)])?;
    match longest {
        Some(length) if length > most => {
            Err(Error::value("key_lengths", format!("at most the capacity, {most}"), length))
        }
        _ => Ok(()),
    }
}
