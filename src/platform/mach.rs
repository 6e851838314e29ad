//! The Mach bootstrap namespace on macOS. launchd destroys a login session's namespace at logout,
//! and a process that is still in it loses user look-up, DNS and TLS certificate validation.

#![expect(unsafe_code, reason = "no crate wraps these libSystem functions")]

use std::ffi::{c_char, c_int, c_uint};
use std::ptr;

type Port = c_uint;

const KERN_SUCCESS: c_int = 0;
const TASK_BOOTSTRAP_PORT: c_int = 4;

unsafe extern "C" {
    static mach_task_self_: Port;
    static mut bootstrap_port: Port;

    fn bootstrap_get_root(bootstrap: Port, root: *mut Port) -> c_int;
    fn bootstrap_look_up_per_user(
        bootstrap: Port,
        service_name: *const c_char,
        user_id: u32,
        result: *mut Port,
    ) -> c_int;
    fn task_set_special_port(task: Port, which: c_int, port: Port) -> c_int;
    fn mach_port_deallocate(task: Port, port: Port) -> c_int;
}

/// Moves this process and its future children to the per-user namespace, which outlives a logout.
/// If launchd refuses, the inherited namespace stays. Call it before any thread is spawned.
pub fn enter_user_namespace() {
    let (mut root, mut user_namespace) = (0, 0);
    let user_id = super::process::get_user_id();
    // SAFETY: the output pointers refer to live locals. libSystem initializes both statics before
    // `main`, and no other thread exists to read `bootstrap_port`.
    unsafe {
        if bootstrap_get_root(bootstrap_port, &raw mut root) != KERN_SUCCESS {
            return;
        }
        // A null service name selects the namespace itself.
        let status =
            bootstrap_look_up_per_user(root, ptr::null(), user_id, &raw mut user_namespace);
        mach_port_deallocate(mach_task_self_, root);
        if status == KERN_SUCCESS
            && task_set_special_port(mach_task_self_, TASK_BOOTSTRAP_PORT, user_namespace)
                == KERN_SUCCESS
        {
            bootstrap_port = user_namespace;
        }
    }
}
