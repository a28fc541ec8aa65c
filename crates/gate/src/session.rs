//! What a session's jobs share in the gate: sockets in their namespace, and forwarded ports.

use std::collections::HashMap;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use socket2::{Domain, Protocol, SockFilter, Socket, Type};
use stockade_policy::Host;
use stockade_sandbox::{SessionNamespaces, sys};

use crate::block::Block;
use crate::job::Job;
use crate::relay::{self, Listener};
use crate::trust::Trust;

type Task = Box<dyn FnOnce() + Send>;

struct Held {
    holders: Vec<Arc<Job>>,
    /// Whether a holder, perhaps one that has ended, has had its connections looked into.
    was_inspected: bool,
    _listeners: Vec<Listener>,
}

const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const MAX_UNCLAIMED_RESETS: usize = 4096;

/// Passes TCP resets that come from 127.128.0.0/9, which is how the kernel refuses a port.
const RESETS_FROM_BLOCKS: [SockFilter; 8] = [
    SockFilter::new(0x28, 0, 0, 12),     // load the source address's first half
    SockFilter::new(0x54, 0, 0, 0xff80), // keep nine bits
    SockFilter::new(0x15, 0, 4, 0x7f80), // drop unless 127.128
    SockFilter::new(0xb1, 0, 0, 0),      // the length of the IP header
    SockFilter::new(0x50, 0, 0, 13),     // load the TCP flags
    SockFilter::new(0x45, 0, 1, 0x04),   // drop unless RST
    SockFilter::new(0x06, 0, 0, 64),
    SockFilter::new(0x06, 0, 0, 0),
];

/// A listener at a fixed address, which every job that has the permission shares.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Forward {
    Out(Host, u16),
    In(u16),
}

pub(crate) struct Session {
    pub trust: Trust,
    inside: mpsc::Sender<Task>,
    forwards: Mutex<HashMap<Forward, Held>>,
    resets: Socket,
    unclaimed_resets: Mutex<Vec<SocketAddr>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Session {
    /// One thread enters the session's network namespace, and makes sockets there for the others.
    pub fn enter(namespaces: &SessionNamespaces) -> io::Result<Self> {
        let network = namespaces.enter_user_only().map_err(io::Error::other)?;
        let (inside, tasks) = mpsc::channel::<Task>();
        std::thread::Builder::new().spawn(move || {
            if network.enter().is_ok() {
                tasks.into_iter().for_each(|task| task());
            }
        })?;
        let resets =
            run_inside(&inside, || Socket::new(Domain::IPV4, Type::RAW.nonblocking(), Some(Protocol::TCP)))?;
        resets.attach_filter(&RESETS_FROM_BLOCKS)?;
        Ok(Self {
            trust: Trust::default(),
            inside,
            forwards: Mutex::default(),
            resets,
            unclaimed_resets: Mutex::default(),
        })
    }

    pub fn listen_inside(&self, address: SocketAddr) -> io::Result<TcpListener> {
        run_inside(&self.inside, move || {
            if !address.ip().is_loopback() {
                sys::add_loopback_address(address.ip())?;
            }
            TcpListener::bind(address)
        })
    }

    /// The addresses in this block at which a connection has been refused since the last call.
    pub fn take_resets(&self, block: Block) -> Vec<SocketAddr> {
        let mut resets = lock(&self.unclaimed_resets);
        let mut packet = [0; 64];
        while (&self.resets).read(&mut packet).is_ok() {
            let tcp = usize::from(packet[0] & 0x0f) * 4;
            let source = Ipv4Addr::new(packet[12], packet[13], packet[14], packet[15]);
            let reset = SocketAddr::from((source, u16::from_be_bytes([packet[tcp], packet[tcp + 1]])));
            if resets.len() < MAX_UNCLAIMED_RESETS && !resets.contains(&reset) {
                resets.push(reset);
            }
        }
        resets.extract_if(.., |reset| Block::of(reset.ip()) == Some(block)).collect()
    }

    pub fn hold(self: &Arc<Self>, forward: &Forward, job: &Arc<Job>) -> io::Result<()> {
        let mut forwards = lock(&self.forwards);
        let was_inspected =
            matches!(forward, Forward::Out(host, port) if job.policy.requests.inspects(host, *port));
        if let Some(held) = forwards.get_mut(forward) {
            held.holders.push(Arc::clone(job));
            held.was_inspected |= was_inspected;
            return Ok(());
        }
        let (addresses, port, handler) = match forward {
            Forward::Out(Host::Address(address), port) => {
                (&[*address][..], *port, self.outward(Host::Address(*address), *port))
            }
            Forward::Out(host, port) => (&LOOPBACKS[..], *port, self.outward(host.clone(), *port)),
            Forward::In(port) => (&LOOPBACKS[..], *port, self.inward(*port)),
        };
        let mut bound = addresses.iter().map(|&address| match forward {
            Forward::Out(..) => self.listen_inside((address, port).into()),
            Forward::In(_) => TcpListener::bind((address, port)),
        });
        // Not every machine has IPv6, so only the first address must work.
        let sockets = bound.next().transpose()?.into_iter().chain(bound.flatten());
        let _listeners =
            sockets.map(|socket| Listener::start(socket, Arc::clone(&handler))).collect::<io::Result<_>>()?;
        forwards.insert(forward.clone(), Held { holders: vec![Arc::clone(job)], was_inspected, _listeners });
        Ok(())
    }

    pub fn release(&self, job: &Job) {
        lock(&self.forwards).retain(|_, Held { holders, .. }| {
            holders.retain(|holder| !std::ptr::eq(&**holder, job));
            !holders.is_empty()
        });
    }

    pub fn publishes(&self, port: u16) -> bool {
        lock(&self.forwards).contains_key(&Forward::In(port))
    }

    /// Any job may use it, unless one of those that have held it has its connections looked into. Then each is served under
    /// the policy of the holder that has made it.
    fn outward(self: &Arc<Self>, host: Host, port: u16) -> relay::Handler {
        let (session, forward) = (Arc::clone(self), Forward::Out(host.clone(), port));
        let addresses = match host {
            Host::Address(address) => vec![(address, port).into()],
            _ => LOOPBACKS.map(|address| (address, port).into()).into(),
        };
        Arc::new(move |client| {
            let (holders, was_inspected) = lock(&session.forwards)
                .get(&forward)
                .map(|held| (held.holders.clone(), held.was_inspected))
                .unwrap_or_default();
            // That one refuses what it has not made.
            let strictest = holders.iter().find(|job| job.policy.requests.inspects(&host, port));
            let is_in_doubt = holders.len() > 1 || (was_inspected && strictest.is_none());
            let own = holders.iter().find(|job| is_in_doubt && job.has_made(&client));
            match (own.or(strictest), holders.first()) {
                // A connection can wait to be accepted until after the job that made it has ended.
                (None, Some(job)) if was_inspected => job.cut(&client, &host, port),
                (Some(job), _) | (None, Some(job)) => job.serve(client, &host, port, &addresses),
                (None, None) => relay::reset(&client),
            }
        })
    }

    fn inward(self: &Arc<Self>, port: u16) -> relay::Handler {
        let session = Arc::clone(self);
        Arc::new(move |client| {
            let connect = |address: SocketAddr| {
                let socket = run_inside(&session.inside, move || {
                    Socket::new(Domain::for_address(address), Type::STREAM, None)
                })
                .ok()?;
                socket.connect(&address.into()).ok().map(|()| TcpStream::from(socket))
            };
            match LOOPBACKS.into_iter().find_map(|address| connect((address, port).into())) {
                Some(server) => relay::join(client, server),
                None => relay::reset(&client),
            }
        })
    }
}

fn run_inside<T: Send + 'static>(
    inside: &mpsc::Sender<Task>,
    task: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (done, result) = mpsc::channel();
    let _ = inside.send(Box::new(move || drop(done.send(task()))));
    result.recv().map_err(|_| io::Error::other("the gate could not enter the session's network"))?
}
