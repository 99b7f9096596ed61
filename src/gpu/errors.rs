//! Catches the device's errors in scopes, since wgpu panics on those that nothing catches.

use super::{Engine, wgpu};
use crate::{Error, Result};

impl Engine {
    /// Runs `work` at once. The future also has the device's errors, which browsers report later.
    pub(crate) fn watch<T, F: FnOnce() -> Result<T>>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let push = |filter| self.device().push_error_scope(filter);
        let [validation, internal, memory] = [Validation, Internal, OutOfMemory].map(push);
        let outcome = work();
        // Running out of memory comes first, since it causes errors of the other kinds.
        let verdicts = [memory, internal, validation].map(wgpu::ErrorScopeGuard::pop);
        async move {
            for verdict in verdicts {
                if let Some(error) = verdict.await {
                    return Err(Error::Device(error.to_string()));
                }
            }
            outcome
        }
    }

    /// Runs `work`, and returns the device's errors where they are known at once. In a browser they
    /// go to the enclosing scope or to the application's handler.
    pub(crate) fn guard<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        #[cfg(target_family = "wasm")]
        return work();
        // Natively a scope's verdict is ready when it is popped, so this never waits.
        #[cfg(not(target_family = "wasm"))]
        pollster::block_on(self.watch(work))
    }
}
