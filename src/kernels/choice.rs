//! Chooses the kernels of a plan.

use super::form::{Algorithm, Method};
use super::{
    FEW_ROWS, Family, Hardware, MOST_LINES, Request, Sums, TiledKernel, decoding, matrix, portable,
    software,
};
use crate::error::{Error, Result};
use crate::runtime::Shader;
use crate::schedule::{Lists, TileShape};
use crate::spec::{MAX_HEAD_SIZE, Shape, check_size};

/// The first that serves a request gets it.
const FAMILIES: [Family; 4] =
    [matrix::FAMILY, software::FAMILY, decoding::FAMILY, portable::FAMILY];

/// What a plan must be good at.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Workload {
    pub(crate) shape: Shape,
    pub(crate) is_staged: bool,
    /// Whether later calls may decode, however many queries this one has.
    pub(crate) has_cache: bool,
    /// Whether later calls may bring a prompt, however few queries this one has.
    pub(crate) expects_prompts: bool,
    pub(crate) has_global_rows: bool,
    pub(crate) lists: Option<Lists>,
    /// Whether those are all of the pattern.
    pub(crate) is_only_selected: bool,
    pub(crate) is_half: bool,
    pub(crate) has_hooks: bool,
    pub(crate) has_watched_loops: bool,
}

/// A configuration to use in place of a family's default, wherever it serves.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pin {
    pub(crate) family: String,
    pub(crate) configuration: String,
    /// For head sizes up to this. Of a family's pins that cover a size, the lowest counts.
    pub(crate) most_head_size: usize,
}

impl Pin {
    pub(crate) fn matrix_side(&self) -> Option<usize> {
        matrix::side_of(&self.configuration).filter(|_| self.family == matrix::FAMILY.name)
    }

    /// Refuses what no table has. A configuration that this device cannot run is only left unused.
    pub(crate) fn check(&self) -> Result<()> {
        check_size("most_head_size", self.most_head_size, MAX_HEAD_SIZE)?;
        let names = (Family::named(&self.family)?.configurations)();
        if !names.contains(&self.configuration.as_str()) {
            let argument = format!("the {} configuration", self.family);
            let found = format!("{:?}", self.configuration);
            return Err(Error::value(argument, format!("one of {names:?}"), found));
        }
        Ok(())
    }
}

impl Family {
    fn named(name: &str) -> Result<Self> {
        FAMILIES.into_iter().find(|family| family.name == name).ok_or_else(|| {
            let names = FAMILIES.map(|family| family.name);
            Error::value("family", format!("one of {names:?}"), format!("{name:?}"))
        })
    }

    fn offers(&self, hardware: &Hardware, request: &Request) -> Vec<TiledKernel> {
        let template = if request.sums.is_some() { self.backward } else { Some(self.forward) };
        template.map_or_else(Vec::new, |own| (self.tiles)(hardware, request, &Shader::new(own)))
    }

    /// The configurations that serve many rows, and those that serve few.
    fn names(&self, hardware: &Hardware, head_size: usize) -> [Vec<&'static str>; 2] {
        [None, Some(FEW_ROWS / 2)].map(|few_rows| {
            let request = Request {
                head_size,
                value_size: head_size,
                few_rows,
                most_lines: MOST_LINES,
                is_half: true,
                has_hooks: false,
                has_watched_loops: false,
                sums: None,
            };
            self.offers(hardware, &request).iter().map(|tile| tile.name).collect()
        })
    }

    /// The pinned configuration, or else the best.
    fn tile(&self, hardware: &Hardware, request: &Request) -> Option<TiledKernel> {
        let covers =
            |pin: &&Pin| pin.family == self.name && pin.most_head_size >= request.head_size;
        let pin = hardware.pins.iter().filter(covers).min_by_key(|pin| pin.most_head_size);
        let tiles = self.offers(hardware, request).into_iter();
        tiles.min_by_key(|tile| pin.is_some_and(|pin| pin.configuration != tile.name))
    }
}

/// A family's configurations that the hardware can run at a head size, with the default first.
pub(crate) fn candidates(
    hardware: &Hardware,
    family: &str,
    head_size: usize,
) -> Result<Vec<&'static str>> {
    check_size("head_size", head_size, MAX_HEAD_SIZE)?;
    let [many_rows, few_rows] = Family::named(family)?.names(hardware, head_size);
    Ok(if many_rows.is_empty() { few_rows } else { many_rows })
}

/// The methods to compile: the staged kernel, or a fused one for many rows, for few, or for both.
pub(crate) fn choose(hardware: &Hardware, workload: &Workload) -> Result<Vec<Method>> {
    let Shape { queries, keys, head_size, value_size, .. } = workload.shape;
    let group = workload.shape.group();
    let most_queries = if workload.expects_prompts { queries.max(keys) } else { queries };
    let is_small = is_small(hardware, &Shape { queries: most_queries, ..workload.shape });
    if workload.is_staged {
        return Ok(vec![Method {
            algorithm: Algorithm::Staged,
            has_few_rows: is_small || most_queries <= FEW_ROWS,
        }]);
    }
    let few_rows = match queries.saturating_mul(group) {
        _ if is_small => Some(1),
        rows @ ..=FEW_ROWS => Some(rows.max(1)),
        _ if workload.has_cache => Some(group.min(FEW_ROWS)),
        _ => workload.has_global_rows.then_some(group.clamp(2, FEW_ROWS)),
    };
    let has_many_rows = !is_small && most_queries.saturating_mul(group) > FEW_ROWS;
    let wanted = has_many_rows.then_some(None).into_iter().chain(few_rows.map(Some));
    let Workload { is_half, has_hooks, has_watched_loops, .. } = *workload;
    let method = |few_rows: Option<usize>| {
        let request = Request {
            head_size,
            value_size,
            few_rows,
            most_lines: MOST_LINES,
            is_half,
            has_hooks,
            has_watched_loops,
            sums: None,
        };
        let selected = workload.lists.map(|lists| {
            let rows =
                lists.cohort_entries(most_queries, group).min(few_rows.unwrap_or(MOST_LINES));
            Request { few_rows: (rows <= FEW_ROWS).then_some(rows), most_lines: rows, ..request }
        });
        let kernels = Kernels::choose(hardware, &request, selected, workload.is_only_selected)?;
        Ok(Method {
            algorithm: Algorithm::Fused(kernels.into()),
            has_few_rows: few_rows.is_some() || most_queries <= FEW_ROWS,
        })
    };
    wanted.map(method).collect()
}

/// The backward kernels that sum these gradients.
pub(super) fn choose_backward(
    hardware: &Hardware,
    workload: &Workload,
    sums: Sums,
) -> Result<Kernels> {
    let Workload { shape, is_half, has_hooks, has_watched_loops, .. } = *workload;
    let request = Request {
        head_size: shape.head_size,
        value_size: shape.value_size,
        few_rows: is_small(hardware, &shape).then_some(1),
        most_lines: MOST_LINES,
        is_half,
        has_hooks,
        has_watched_loops,
        sums: Some(sums),
    };
    let selected = workload.lists.map(|lists| {
        let lines = if sums.by_keys {
            lists.block
        } else {
            lists.cohort_entries(shape.queries, shape.group())
        };
        Request { most_lines: lines.min(MOST_LINES), ..request }
    });
    Kernels::choose(hardware, &request, selected, workload.is_only_selected)
}

/// The fused kernels of one form, or of one way of the backward pass.
#[derive(Clone, Debug)]
pub(super) struct Kernels {
    pub(super) family: &'static str,
    pub(super) usual: TiledKernel,
    /// Few rows may share a list, so a selected part has a kernel of its own.
    pub(super) selected: Option<TiledKernel>,
}

impl Kernels {
    fn choose(
        hardware: &Hardware,
        usual: &Request,
        selected: Option<Request>,
        is_only_selected: bool,
    ) -> Result<Self> {
        let (family, usual) = first_tile(hardware, usual)?;
        Ok(match selected.map(|request| first_tile(hardware, &request)).transpose()? {
            // The usual kernel would then only write the zeros of rows that see no key.
            Some((family, selected)) if is_only_selected => {
                let shape = TileShape { most_rows: usual.shape.most_rows, ..selected.shape };
                Self {
                    family,
                    usual: TiledKernel { shape, ..selected.clone() },
                    selected: Some(selected),
                }
            }
            selected => Self { family, usual, selected: selected.map(|(_, tile)| tile) },
        })
    }
}

/// Tiles for larger heads take longer to compile.
pub(super) fn is_small(hardware: &Hardware, shape: &Shape) -> bool {
    let Shape { batch, heads, queries, keys, head_size, value_size, .. } = *shape;
    hardware.is_small(&[batch, heads, queries, keys], 256 * (head_size + value_size))
}

fn first_tile(hardware: &Hardware, request: &Request) -> Result<(&'static str, TiledKernel)> {
    let first =
        FAMILIES.iter().find_map(|family| Some((family.name, family.tile(hardware, request)?)));
    first.ok_or_else(|| {
        Error::limit("the device's workgroups", "64 threads and 16 KiB, as in WebGPU", "less")
    })
}
