//! Handles to buffers, and the bind groups that are kept for as long as those handles live.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use super::{Allocation, Opaque, Pipeline, Runtime, lock};
use crate::error::Result;

/// Many times what a step of a large model needs. Past it, all are dropped and made again.
const MOST_KEPT_GROUPS: usize = 1 << 14;

/// Bind groups, by the addresses of their pipeline and of their buffers' handles.
pub(super) type Groups = Mutex<HashMap<(usize, Vec<(usize, Range<u64>)>), Opaque>>;

/// A handle to a buffer, which keeps it alive.
#[derive(Clone, Debug)]
pub(crate) struct Buffer(Arc<Handle>);

#[derive(Debug)]
struct Handle {
    allocation: Box<dyn Allocation>,
    kept_in: Mutex<Vec<Weak<Groups>>>,
}

impl Buffer {
    pub(crate) fn new(allocation: impl Allocation) -> Self {
        Self(Arc::new(Handle { allocation: Box::new(allocation), kept_in: Mutex::default() }))
    }

    pub(crate) fn allocation(&self) -> &dyn Allocation {
        &*self.0.allocation
    }

    pub(crate) fn size(&self) -> u64 {
        self.allocation().size()
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        self.allocation().is(other.allocation())
    }
}

impl Handle {
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// A bind group would otherwise hold on to memory that the application has let go.
impl Drop for Handle {
    fn drop(&mut self) {
        for groups in lock(&self.kept_in).iter().filter_map(Weak::upgrade) {
            lock(&groups)
                .retain(|(_, bound), _| bound.iter().all(|(handle, _)| *handle != self.address()));
        }
    }
}

impl Runtime {
    /// For a pipeline that is about to be freed, since another may get its address.
    pub(super) fn drop_groups_of(&self, pipeline: &Pipeline) {
        lock(&self.shared.groups).retain(|(own, _), _| *own != Arc::as_ptr(pipeline).addr());
    }

    /// The bind group that these bindings had before, or else a new one.
    pub(super) fn kept_group(
        &self,
        pipeline: &Pipeline,
        bindings: &[(Buffer, Range<u64>)],
    ) -> Result<Opaque> {
        let bound = bindings.iter().map(|(buffer, bytes)| (buffer.0.address(), bytes.clone()));
        let key = (Arc::as_ptr(pipeline).addr(), bound.collect());
        if let Some(group) = lock(&self.shared.groups).get(&key) {
            return Ok(group.clone());
        }
        let (group, home) =
            (self.device.bind(pipeline, bindings)?, Arc::downgrade(&self.shared.groups));
        for (buffer, _) in bindings {
            let mut kept_in = lock(&buffer.0.kept_in);
            kept_in.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&home));
            kept_in.push(home.clone());
        }
        let mut groups = lock(&self.shared.groups);
        if groups.len() == MOST_KEPT_GROUPS {
            groups.clear();
        }
        groups.insert(key, group.clone());
        Ok(group)
    }
}
