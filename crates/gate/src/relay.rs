//! Accepting connections, and moving bytes between two.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rustix::pipe::{PipeFlags, SpliceFlags, splice};
use socket2::SockRef;

const PIPE_SIZE: usize = 1 << 20;
const DEFAULT_PIPE_SIZE: usize = 64 << 10;
/// Each takes two threads. Past this many in a session, new ones are reset.
const MAX_CONNECTIONS: usize = 1024;
/// An address that is not the last gets less time, since a dead IPv6 route is common.
const DIAL_TIMES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(20)];

static CONNECTIONS: AtomicUsize = AtomicUsize::new(0);

pub(crate) type Handler = Arc<dyn Fn(TcpStream) + Send + Sync>;

/// If there is no thread to be had, the task is dropped, which closes what it holds.
pub(crate) fn spawn(task: impl FnOnce() + Send + 'static) {
    let _ = try_spawn(task);
}

pub(crate) fn try_spawn(task: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().stack_size(512 << 10).spawn(task).map(drop)
}

/// Dropping it frees the port at once. Connections that are open go on.
pub(crate) struct Listener(Arc<TcpListener>);

impl Listener {
    pub fn start(socket: TcpListener, handler: Handler) -> io::Result<Self> {
        let socket = Arc::new(socket);
        let accepting = Arc::clone(&socket);
        try_spawn(move || {
            loop {
                match accepting.accept() {
                    Ok((client, _)) => admit(client, Arc::clone(&handler)),
                    // It has been shut down.
                    Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
                    Err(_) => std::thread::sleep(Duration::from_millis(50)),
                }
            }
        })?;
        Ok(Self(socket))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = SockRef::from(&*self.0).shutdown(Shutdown::Both);
    }
}

fn admit(client: TcpStream, handler: Handler) {
    struct ConnectionSlot;
    impl Drop for ConnectionSlot {
        fn drop(&mut self) {
            CONNECTIONS.fetch_sub(1, Ordering::SeqCst);
        }
    }
    let (taken, slot) = (CONNECTIONS.fetch_add(1, Ordering::SeqCst), ConnectionSlot);
    if taken >= MAX_CONNECTIONS {
        return reset(&client);
    }
    spawn(move || {
        let _slot = slot;
        handler(client);
    });
}

pub(crate) fn dial(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut first_error = None;
    for (index, address) in addresses.iter().enumerate() {
        match TcpStream::connect_timeout(address, DIAL_TIMES[usize::from(index + 1 == addresses.len())]) {
            Ok(stream) => return Ok(stream),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| io::Error::other("the name has no address")))
}

/// Makes closing the stream an error for its peer, and not a clean end.
pub(crate) fn reset(stream: &TcpStream) {
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}

pub(crate) fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
}

/// For passing on what comes, as it comes.
pub(crate) fn tune(stream: &TcpStream) {
    let _ = stream.set_nodelay(true);
    if stream.peer_addr().is_ok_and(|peer| peer.ip().is_loopback()) {
        // BBR paces its packets with a timer, which on a loopback only costs time.
        let _ = SockRef::from(stream).set_tcp_congestion(b"reno");
    }
}

/// Relays until both directions have ended. One can end while the other goes on.
pub(crate) fn join(client: TcpStream, server: TcpStream) {
    let relay = |from: &TcpStream, to: &TcpStream| {
        tune(to);
        match copy(from, to) {
            Ok(()) => drop(to.shutdown(Shutdown::Write)),
            // A download that was cut off must not look complete.
            Err(_) => [from, to].into_iter().for_each(|stream| {
                reset(stream);
                let _ = rustix::net::connect_unspec(stream);
            }),
        }
    };
    std::thread::scope(|scope| {
        if std::thread::Builder::new()
            .stack_size(64 << 10)
            .spawn_scoped(scope, || relay(&client, &server))
            .is_ok()
        {
            relay(&server, &client);
        }
    });
}

/// Through a pipe, so that the bytes stay in the kernel.
fn copy(from: &TcpStream, to: &TcpStream) -> rustix::io::Result<()> {
    let (pipe_out, pipe_in) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
    let mut is_grown = false;
    loop {
        let mut held =
            rustix::io::retry_on_intr(|| splice(from, None, &pipe_in, None, PIPE_SIZE, SpliceFlags::MOVE))?;
        if held == 0 {
            return Ok(());
        }
        let is_busy = held >= DEFAULT_PIPE_SIZE;
        while held > 0 {
            held -= rustix::io::retry_on_intr(|| splice(&pipe_out, None, to, None, held, SpliceFlags::MOVE))?;
        }
        if is_busy && !std::mem::replace(&mut is_grown, true) {
            // Only for a busy connection: pipe memory is rationed per user.
            let _ = rustix::pipe::fcntl_setpipe_size(&pipe_in, PIPE_SIZE);
        }
    }
}
