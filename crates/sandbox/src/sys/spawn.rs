//! Starting a program without copying this process first.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;

use rustix::process::Pid;

use super::check;

const STACK_BYTES: usize = 64 << 10;

/// All that `exec` needs, in the form that it needs.
pub(crate) struct Image {
    /// Tried in turn, as a shell tries the folders of `PATH`. Each holds a slash.
    pub paths: Vec<CString>,
    pub argv: Vec<CString>,
    pub environment: Vec<CString>,
}

impl Image {
    /// Returns only if this process could not become it.
    pub fn exec(&self) -> io::Error {
        exec(&self.paths, &pointers(&self.argv), &pointers(&self.environment))
    }
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

pub(crate) enum NotSpawned<E> {
    Preparing(E),
    Exec(io::Error),
}

/// Runs `prepare` in a new process, and returns once that has become `image`. This process must have one
/// thread and no signal handlers. Until the `exec` both share their memory, so `prepare` should not allocate.
pub(crate) fn spawn<E>(
    image: &Image,
    mut prepare: impl FnMut() -> Result<(), E>,
) -> Result<Pid, NotSpawned<E>> {
    let (argv, environment) = (pointers(&image.argv), pointers(&image.environment));
    // For a script with no `#!` line, the C library copies `argv` to the stack.
    let mut stack = Vec::<u128>::with_capacity((STACK_BYTES + size_of_val(&argv[..])) / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;

    let mut failure = None;
    let mut child = || {
        let failed = prepare().map(|()| exec(&image.paths, &argv, &environment));
        failure = Some(failed.map_or_else(NotSpawned::Preparing, NotSpawned::Exec));
    };
    let mut child: &mut dyn FnMut() = &mut child;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the child has a stack of its own, aligned to 16 bytes. `CLONE_VFORK` suspends this thread until the
    // child has called `exec` or exited, so what it borrows is alive, and is used by nobody else meanwhile.
    let pid = check(unsafe { libc::clone(enter, top.cast(), flags, (&raw mut child).cast()) });
    let pid = pid.and_then(|pid| Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidData.into()));
    let pid = pid.map_err(NotSpawned::Exec)?;
    failure.map_or(Ok(pid), |failure| {
        let _ = rustix::process::waitpid(Some(pid), rustix::process::WaitOptions::empty());
        Err(failure)
    })
}

extern "C" fn enter(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes a pointer to this type, and is suspended for as long as it is used.
    unsafe { (*child.cast::<&mut dyn FnMut()>())() };
    1
}

fn exec(paths: &[CString], argv: &[*const c_char], environment: &[*const c_char]) -> io::Error {
    let mut cause = io::Error::from_raw_os_error(libc::ENOENT);
    for path in paths {
        // SAFETY: each is a C string, or a list of them that ends with a null pointer.
        unsafe { libc::execvpe(path.as_ptr(), argv.as_ptr(), environment.as_ptr()) };
        let error = io::Error::last_os_error();
        match error.raw_os_error() {
            Some(libc::EACCES) => cause = error,
            Some(libc::ENOENT | libc::ENOTDIR | libc::ESTALE | libc::ENODEV | libc::ETIMEDOUT)
                if paths.len() > 1 => {}
            _ => return error,
        }
    }
    cause
}
