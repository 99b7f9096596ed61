//! The functions through which kernels reach the terms.

/// A function `<term>_<hook>` in a term's WGSL. `shaders/terms/shared/hooks.wgsl` has the signatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hook {
    /// Changes a query before it meets the keys.
    Query,
    /// Looks a distance up in a row's table. Only a position scheme has one.
    Table,
    /// Likewise in a key's table.
    KeyTable,
    /// Changes `q·k`, before the scale.
    Product,
    /// Changes a score, or hides it.
    Score,
    /// Replaces the score that all `Score` hooks and the slope have made, or hides it.
    Outer,
    /// Hides pairs. A pass finds the steps in which it hides all or none.
    Visible,
    /// A loss for each unit of distance, which the softmax applies exactly.
    Slope,
    /// Is shown each score that lies within the table by distance.
    Keep,
    /// Has the softmax sum two more sets of weights. It shares its room with `Slope`.
    Tally,
    /// Says which keys are there.
    Keys,
    /// Says which items are NaN in every row.
    Spoil,
    /// Says which rows are there.
    Rows,
    /// A score that joins the softmax, and has no value.
    Sink,
    /// Leaves a pair's value out, and its weight in the softmax.
    Drop,
    /// A factor of all outputs.
    Gain,
    /// The derivative of its `Score`, where that is not 1.
    Derivative,
    /// That of its `Outer`.
    OuterDerivative,
    /// Changes the product of a pair's value with the gradient of its row's output.
    ValueProduct,
    /// Is shown each pair's gradients once, in the pass by rows.
    KeepGradients,
    /// Has two of those summed beyond each end of the tables by distance. A kernel may then hide
    /// the pairs there from the term's `KeepGradients`.
    TallyGradients,
}

impl Hook {
    /// Those of a shader that merges partial results.
    pub(crate) const MERGING: &[Self] = &[Self::Slope, Self::Tally];
    /// Those of a shader that writes results.
    pub(crate) const FINISHING: &[Self] =
        &[Self::Slope, Self::Rows, Self::Spoil, Self::Sink, Self::Gain];
    /// Those of a shader that scores pairs.
    pub(crate) const SCORING: &[Self] = &[
        Self::Table,
        Self::KeyTable,
        Self::Product,
        Self::Score,
        Self::Outer,
        Self::Visible,
        Self::Slope,
        Self::Keep,
        Self::Tally,
        Self::Keys,
        Self::Drop,
    ];
    /// Those of a shader that finds the gradients of pairs.
    pub(crate) const DIFFERENTIATING: &[Self] = &[
        Self::Table,
        Self::KeyTable,
        Self::Product,
        Self::Score,
        Self::Outer,
        Self::Visible,
        Self::Slope,
        Self::Keys,
        Self::Drop,
        Self::Gain,
        Self::Derivative,
        Self::OuterDerivative,
        Self::ValueProduct,
    ];

    /// The template variable that lists the terms with this hook.
    pub(super) fn variable(self) -> &'static str {
        match self {
            Self::Query => "query_hooks",
            Self::Table => "table_hooks",
            Self::KeyTable => "key_table_hooks",
            Self::Product => "product_hooks",
            Self::Score => "score_hooks",
            Self::Outer => "outer_hooks",
            Self::Visible => "visible_hooks",
            Self::OuterDerivative => "outer_derivative_hooks",
            Self::Slope => "slope_hooks",
            Self::Keep => "keep_hooks",
            Self::Tally => "tally_hooks",
            Self::Keys => "keys_hooks",
            Self::Spoil => "spoil_hooks",
            Self::Rows => "rows_hooks",
            Self::Sink => "sink_hooks",
            Self::Drop => "drop_hooks",
            Self::Gain => "gain_hooks",
            Self::Derivative => "derivative_hooks",
            Self::ValueProduct => "value_product_hooks",
            Self::KeepGradients => "keep_gradients_hooks",
            Self::TallyGradients => "tally_gradients_hooks",
        }
    }
}
