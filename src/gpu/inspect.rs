//! Reads the staged kernel's intermediate matrices back.

use std::ops::Range;

use super::call::{CONTENT, Call, POSITION, WEIGHTS};
use super::{Engine, Kernel, Plan};
use crate::plan::{Axis, Visibility};
use crate::{Arrays, Attention, Element, Error, Inspection, Layout, Result};

impl Engine {
    /// The content scores, position scores and weights of some query rows, from the staged kernel.
    ///
    /// Only those rows are stored, so it also works on a long input.
    pub async fn inspect(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
        rows: Range<usize>,
    ) -> Result<Inspection> {
        let shape = attention.shape(&arrays.layouts()?)?;
        if rows.start > rows.end || rows.end > shape.queries {
            let expected = format!("a range within 0..{}", shape.queries);
            return Err(Error::value("rows", expected, format!("{rows:?}")));
        }
        let chosen = arrays.map(|input, array| {
            let from_last = input.axes().iter().rev().position(|&axis| axis == Axis::Row);
            array.narrowed(from_last, &rows, shape.queries)
        });
        let mut call = Call::of_rows(shape, &chosen.layouts()?, rows.clone());
        let matrix = Layout::new(Element::F32, call.computed_shape().weights()?);
        for name in [CONTENT, POSITION, WEIGHTS] {
            call.add_output(name, &matrix)?;
        }
        let prepared = self.watch(|| {
            let plan = Plan::new(&self.with_kernel(Kernel::Staged), attention, call.clone())?;
            let inputs = self.upload_all(&chosen)?;
            let allocate = |name| self.allocate_as(name, matrix);
            let outputs = [allocate(CONTENT)?, allocate(POSITION)?, allocate(WEIGHTS)?];
            let tensors: Vec<_> = inputs.iter().map(|(_, tensor)| tensor).chain(&outputs).collect();
            Ok((plan.record(&call, &tensors)?, outputs))
        });
        let (recording, [content, position, weights]) = prepared.await?;
        self.submit(&recording).await?;
        let visibility = Visibility::new(attention, shape, &arrays.filled)?;
        Ok(Inspection {
            content: self.download_as(&content).await?,
            position: self.download_as(&position).await?,
            weights: self.download_as(&weights).await?,
            places: (0..shape.batch)
                .map(|item| (visibility.position(item, rows.start), visibility.length(item)))
                .collect(),
        })
    }
}
