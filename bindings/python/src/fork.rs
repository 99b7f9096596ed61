//! A driver's threads and locks do not survive a fork, so a child must reach neither.

use std::process;
use std::sync::OnceLock;

use pyo3::prelude::*;

use crate::errors::DeviceError;

/// The process that first touched a driver.
static OWNER: OnceLock<u32> = OnceLock::new();

/// Comes before each use of a driver.
pub(crate) fn check_process() -> PyResult<()> {
    if *OWNER.get_or_init(process::id) == process::id() {
        return Ok(());
    }
    Err(DeviceError::new_err(
        "this process was forked after its parent had used a device, and drivers do not survive \
         that. Start processes with the method \"spawn\", or fork before the first call",
    ))
}

/// For a new child. Mesa's exit handlers would crash it, as they join threads that it does not have.
/// So it ends before the C handlers that it inherited. Python's own have run by then.
#[pyfunction]
pub(crate) fn after_fork() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if OWNER.get().is_some() {
        glibc::skip_earlier_exit_handlers();
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "only on_exit gives a handler the exit status")]
mod glibc {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        fn fflush(stream: *mut c_void) -> c_int;
        fn _exit(status: c_int) -> !;
    }

    pub(super) fn skip_earlier_exit_handlers() {
        // SAFETY: Python never unloads a module, so the handler stays valid.
        unsafe { on_exit(end, null_mut()) };
    }

    extern "C" fn end(status: c_int, _: *mut c_void) {
        // SAFETY: a null stream stands for all streams.
        unsafe {
            fflush(null_mut());
            _exit(status)
        }
    }
}
