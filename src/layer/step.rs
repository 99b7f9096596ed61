//! The cheap way from new tokens to their queries and a cache: one linear map, and then one store.

use super::Projection::{Key, Query, Value};
use super::projections::Projections;
use crate::error::Result;
use crate::ops::{Context, JointLinear, Part, Placement, Pool, Store};
use crate::runtime::{Commands, Scratch, View};
use crate::spec::Input;
use crate::tensor::Layout;

#[derive(Debug)]
pub(super) struct Step {
    /// Absent where a weight must be cut to fit a binding.
    linear: Option<JointLinear>,
    store: Store,
    /// The column at which the queries, the keys and the values start, and the number of columns.
    starts: [usize; 4],
}

impl Step {
    /// For inputs like this one, and a decoding step of so many sequences.
    pub(super) fn new(
        context: &Context,
        projections: &Projections,
        input: &View,
        pool: &Pool,
        sequences: usize,
    ) -> Result<Self> {
        let Projections { layer, element, linears, .. } = projections;
        let weights = [Query, Key, Value].map(|projection| &linears[projection as usize].weights);
        let (starts, queries) = (JointLinear::starts(weights), projections.heads(Query, input)?);
        let parts = parts(projections, starts, &queries, pool);
        let (rotary, epsilon) = (layer.rotary.as_ref(), layer.norm_epsilon.unwrap_or(0.0));
        Ok(Self {
            store: Store::new(&context.hardware()?, *element, &parts, rotary, epsilon)?,
            linear: JointLinear::new(context, weights, input.layout(), *element, sequences)?,
            starts,
        })
    }

    pub(super) fn serves(&self, pool: &Pool) -> bool {
        self.store.can_join(&pool.parts())
    }

    /// Fills the queries' heads and the pool. `place` gets an item and a row.
    pub(super) fn commands(
        &self,
        projections: &Projections,
        input: &View,
        pool: &Pool,
        is_decoding: bool,
        place: impl Fn(usize, usize) -> Placement,
    ) -> Result<Commands> {
        let [_, batch, rows, _] = input.layout().dims();
        let layout = Layout::new(projections.element, [batch, rows, self.starts[3]]);
        projections.runtime.check_buffer_size("the projections", layout.buffer_size())?;
        let projected = View::scratch(Scratch("projected"), layout);
        let joint = self.linear.as_ref().filter(|_| is_decoding);
        let joint = joint.map_or(Ok(None), |linear| linear.commands(input, &projected))?;
        let linears =
            joint.map_or_else(|| self.project_apart(projections, input, &projected), Ok)?;

        let queries = projections.heads(Query, input)?;
        let parts = parts(projections, self.starts, &queries, pool);
        Ok(linears.then(self.store.commands(("input", &projected.swapped(0, 1)), &parts, place)?))
    }

    /// Each map has a kernel for many rows, which need not choose among weights.
    fn project_apart(&self, all: &Projections, input: &View, projected: &View) -> Result<Commands> {
        let mut commands = Commands::new(&all.runtime);
        for (linear, &start) in all.linears.iter().zip(&self.starts[..3]) {
            let columns = start..start + linear.weights.shape()[0];
            commands.append(
                linear.commands(input, &projected.window([None, None, None, Some(columns)]))?,
            );
        }
        Ok(commands)
    }
}

fn parts<'a>(
    projections: &'a Projections,
    starts: [usize; 4],
    queries: &'a View,
    pool: &'a Pool,
) -> [Part<'a>; 3] {
    let [keys, values] = pool.parts();
    let mut parts = [Part::new(Input::Q, queries), keys, values];
    for (index, part) in parts.iter_mut().enumerate() {
        part.first_column = starts[index];
        part.norm = projections.norms.get(index).map(|norm| &norm.weight);
    }
    parts
}
