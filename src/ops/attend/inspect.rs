//! Reads the staged kernel's intermediate matrices back.

use std::ops::Range;

use super::plan::Checked;
use crate::call::{CONTENT, Direction, POSITION, WEIGHTS};
use crate::error::{Error, Result};
use crate::kernels::Kernel;
use crate::ops::{Context, Plan, Reuse};
use crate::schedule::{Axis, Visibility};
use crate::spec::{Arrays, Attention, Inspection, KEY_RANGE, QUERY_STARTS};
use crate::tensor::{Element, Layout};
use crate::terms::operand;

impl Context {
    pub(crate) async fn inspect(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
        rows: Range<usize>,
    ) -> Result<Inspection> {
        let (runtime, (shape, layouts)) = (&self.runtime, attention.shape_of_arrays(arrays)?);
        attention.needed_seed(arrays.dropout_seed)?;
        if shape.is_packed {
            return Err(Error::presence(QUERY_STARTS, "none in an inspection", "some"));
        }
        if arrays.batch.key_range.is_some() {
            return Err(Error::presence(KEY_RANGE, "none in an inspection", "one"));
        }
        if rows.start > rows.end || rows.end > shape.queries {
            let expected = format!("a range within 0..{}", shape.queries);
            return Err(Error::value("rows", expected, format!("{rows:?}")));
        }
        let chosen = arrays.map(|input, array| {
            let axes = operand(input, *layouts.required(input), &shape).axes;
            let from_last = axes.iter().rev().position(|&axis| axis == Axis::Row);
            array.narrowed(from_last, &rows, shape.queries)
        });
        let mut checked =
            Checked::of_rows(Direction::Forward, shape, chosen.layouts()?, rows.clone());
        let matrix = Layout::new(Element::F32, checked.call.computed_shape().weights()?);
        for name in [CONTENT, POSITION, WEIGHTS] {
            checked.call.add_output(name, &matrix)?;
        }
        let prepared = runtime.watch(|| {
            let staged = self.with_kernel(Kernel::Staged);
            let plan = Plan::of_checked(&staged, attention, &checked, Reuse::Never)?;
            let inputs = self.upload_all(&chosen)?;
            let allocate = |name| runtime.allocate(name, matrix);
            let outputs = [allocate(CONTENT)?, allocate(POSITION)?, allocate(WEIGHTS)?];
            let views: Vec<_> = inputs.iter().map(|(_, view)| view).chain(&outputs).collect();
            Ok((plan.record(&checked, &views)?, outputs))
        });
        let (commands, [content, position, weights]) = prepared.await?;
        runtime.submit(&commands).await?;
        let visibility = Visibility::new(attention, shape, &arrays.batch)?;
        Ok(Inspection {
            content: runtime.download(&content).await?,
            position: runtime.download(&position).await?,
            weights: runtime.download(&weights).await?,
            places: (0..shape.batch)
                .map(|item| {
                    (visibility.position(item, rows.start), visibility.key_map.held(item).end)
                })
                .collect(),
        })
    }
}
