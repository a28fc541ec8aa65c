//! Runs tasks that mostly wait for the disk side by side.

use std::io;
use std::sync::mpsc::{TrySendError, sync_channel};
use std::sync::{Mutex, OnceLock};

/// `feed` gets a function that takes each task. That runs it on the spot when no thread is free, so it also works with
/// none, and it fails once any task has. All tasks are done when this returns.
pub(super) fn in_parallel<Task: Send>(
    threads: usize,
    run: impl Fn(Task) -> io::Result<()> + Sync,
    feed: impl FnOnce(&dyn Fn(Task) -> io::Result<()>) -> io::Result<()>,
) -> io::Result<()> {
    let (sender, receiver) = sync_channel(threads);
    let (receiver, failure) = (Mutex::new(receiver), OnceLock::new());
    let next = || receiver.lock().ok()?.recv().ok();
    let work = || {
        std::iter::from_fn(next).filter_map(|task| run(task).err()).for_each(|error| _ = failure.set(error))
    };
    let fed = std::thread::scope(|scope| {
        (0..threads).for_each(|_| _ = std::thread::Builder::new().spawn_scoped(scope, work));
        let fed = feed(&|task| match sender.try_send(task) {
            _ if failure.get().is_some() => Err(io::ErrorKind::Interrupted.into()),
            Err(TrySendError::Full(task) | TrySendError::Disconnected(task)) => run(task),
            Ok(()) => Ok(()),
        });
        drop(sender);
        work();
        fed
    });
    failure.into_inner().map_or(fed, Err)
}
