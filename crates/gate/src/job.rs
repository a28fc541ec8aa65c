//! One job's policy in the gate: its lookups, and the listeners that they open.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use rustix::process::Pid;
use stockade_policy::{Host, HttpRule, NetworkPolicy, Reach};
use stockade_sandbox::inspect::{Descriptor, find_connection};

use crate::Proxies;
use crate::block::Block;
use crate::dns::Answer;
use crate::inspection::{Inspected, Means};
use crate::link::{Findings, Registration};
use crate::lookup::{self, Lookups};
use crate::relay::{self, Listener};
use crate::resolver::take_queries;
use crate::session::{Forward, Session, lock};
use crate::traffic::{Traffic, TrafficLog};

/// For the connections that a job has closed to be seen so, and recorded, before its result is made.
const WINDING_DOWN: Duration = Duration::from_millis(200);

pub(crate) struct Job {
    pub resolver: UdpSocket,
    pub policy: NetworkPolicy,
    pub proxies: Proxies,
    pub traffic: TrafficLog,
    block: Block,
    reaper: Pid,
    latest_socket: Mutex<Option<Descriptor>>,
    /// Present if its policy may inspect.
    means: Option<Arc<Means>>,
    /// How many of its connections are being looked into.
    inspected: (Mutex<usize>, Condvar),
    session: Arc<Session>,
    lookups: Lookups,
    findings: Mutex<Findings>,
    /// `None` once the job has ended.
    open: Mutex<Option<Open>>,
}

#[derive(Default)]
struct Open {
    names: HashMap<Host, Ipv4Addr>,
    /// Each with the addresses that the name's latest lookup checked.
    routes: HashMap<(Host, u16), (Listener, Vec<SocketAddr>)>,
}

impl Job {
    /// `files` are those that came with the registration, after the resolver.
    pub fn open(
        Registration { policy, proxies, reaper, inspection }: Registration,
        resolver: UdpSocket,
        files: Vec<File>,
        session: &Arc<Session>,
    ) -> io::Result<Arc<Self>> {
        let block = Block::of(resolver.local_addr()?.ip()).ok_or(io::ErrorKind::InvalidData)?;
        // They were an earlier job's.
        session.take_resets(block);
        let means = inspection.map(|inspection| Means::new(inspection, files, &session.trust).map(Arc::new));
        let (traffic, inspected, lookups, findings, latest_socket) = Default::default();
        let job = Arc::new(Self {
            resolver,
            policy,
            proxies,
            traffic,
            block,
            reaper: Pid::from_raw(reaper).ok_or(io::ErrorKind::InvalidData)?,
            latest_socket,
            means: means.transpose()?,
            inspected,
            session: Arc::clone(session),
            lookups,
            findings,
            open: Mutex::new(Some(Open::default())),
        });

        let outward =
            job.policy.fixed_destinations().into_iter().map(|(host, port)| Forward::Out(host, port));
        for forward in HashSet::<Forward>::from_iter(
            outward.chain(job.policy.published.iter().map(|&port| Forward::In(port))),
        ) {
            match (session.hold(&forward, &job), forward) {
                (Ok(()), _) => {}
                (Err(error), Forward::Out(host, port)) => {
                    job.note(&format!("net:{host}:{port} is not in effect: in the session, {error}."))
                }
                (Err(error), Forward::In(port)) => {
                    job.note(&format!("port:{port} is not published: on the host, {error}."))
                }
            }
        }
        Ok(job)
    }

    pub fn is_open(&self) -> bool {
        lock(&self.open).is_some()
    }

    /// Call it once the job has no process.
    pub fn await_inspected(&self) {
        let (count, changed) = &self.inspected;
        drop(changed.wait_timeout_while(lock(count), WINDING_DOWN, |count| *count > 0));
    }

    pub fn close(&self) {
        lock(&self.open).take();
        self.session.release(self);
        self.traffic.flush(true);
    }

    pub fn findings(&self) -> Findings {
        let resets = self.session.take_resets(self.block);
        for (host, address) in lock(&self.open).iter().flat_map(|open| &open.names) {
            let allowed = self.policy.ports(host);
            let is_refused = |reset: &&SocketAddr| {
                reset.ip() == *address && !allowed.iter().any(|&(port, _)| port == reset.port())
            };
            resets
                .iter()
                .filter(is_refused)
                .for_each(|reset| lock(&self.findings).refuse(host.clone(), Some(reset.port())));
        }
        let mut findings = lock(&self.findings).clone();
        for host in self.lookups.overdue() {
            findings
                .note(format!("The sandbox allows {host}, but the host's resolver has not answered for it."));
        }
        findings
    }

    pub fn note(&self, note: &str) {
        lock(&self.findings).note(format!("{note:.400}"));
    }

    pub fn refuse_request(&self, rule: HttpRule) {
        lock(&self.findings).refuse_request(rule);
    }

    pub fn note_distrust(&self, host: &Host) {
        lock(&self.findings).distrusted = Some(host.clone());
    }

    pub fn answer_queries(self: &Arc<Self>) {
        let refused = |host| lock(&self.findings).refuse(host, None);
        for (host, pending) in take_queries(&self.resolver, &self.policy, refused) {
            let Some(lookup) = self.lookups.start(host) else {
                pending.answer(&self.resolver, Answer::Failure);
                continue;
            };
            let job = Arc::clone(self);
            relay::spawn(move || {
                let answer = job.look_up(&lookup.host);
                // Before the client hears, and its job asks which lookups are still under way.
                drop(lookup);
                pending.answer(&job.resolver, answer);
            });
        }
    }

    /// Connections go to the addresses that are checked here, so a second answer cannot redirect them.
    fn look_up(self: &Arc<Self>, host: &Host) -> Answer {
        let name = host.to_string();
        let outcome = lookup::addresses(&name);
        let found = outcome.as_deref().unwrap_or_default();
        let (mut routed, mut is_unrouted) = (None, false);
        for (port, reach) in self.policy.ports(host) {
            let permitted =
                |reach| found.iter().filter(move |&&address| self.policy.may_dial(address, port, reach));
            let checked: Vec<SocketAddr> = permitted(reach).map(|&address| (address, port).into()).collect();
            // Behind a proxy, outside names often do not resolve here at all.
            let is_for_proxy = found.is_empty()
                && self.proxies.for_host(host, port).is_some()
                && (reach == Reach::Private || looks_public(&name));
            if !checked.is_empty() || is_for_proxy {
                match self.route(host, port, checked) {
                    Ok(address) => routed = Some(address),
                    Err(error) => {
                        is_unrouted = true;
                        self.note(&format!("net:{host}:{port} is not in effect: in the session, {error}."))
                    }
                }
            } else if permitted(Reach::Private).next().is_some() {
                self.note(&host.private_address_note());
                lock(&self.findings).refuse(host.clone(), Some(port));
            } else if !found.is_empty() {
                self.note(&format!("{host} leads to {}, which is link-local, reserved or denied.", found[0]));
            }
        }
        match (routed, outcome) {
            (Some(address), _) => Answer::Address(address),
            _ if is_unrouted => Answer::Failure,
            (None, Ok(_)) => Answer::NoSuchName,
            (None, Err(error)) => {
                let answer = lookup::answer_for(&error);
                if answer == Answer::Failure {
                    self.note(&format!(
                        "The sandbox allows {host}, but the host's resolver gave an error: {error}."
                    ));
                }
                answer
            }
        }
    }

    fn route(self: &Arc<Self>, host: &Host, port: u16, checked: Vec<SocketAddr>) -> io::Result<Ipv4Addr> {
        let mut open = lock(&self.open);
        let open = open.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        let address = open.names.get(host).copied().or(self.block.for_name(open.names.len()));
        let address = address.ok_or_else(|| io::Error::other("the job has looked up over 4,000 names"))?;
        open.names.insert(host.clone(), address);
        let key = (host.clone(), port);
        let listener = match open.routes.remove(&key) {
            Some((listener, _)) => listener,
            None => {
                let (job, key) = (Arc::clone(self), key.clone());
                Listener::start(
                    self.session.listen_inside((address, port).into())?,
                    Arc::new(move |client| job.serve_name(client, &key)),
                )?
            }
        };
        open.routes.insert(key, (listener, checked));
        Ok(address)
    }

    fn serve_name(self: &Arc<Self>, client: TcpStream, key: &(Host, u16)) {
        let checked = lock(&self.open).as_ref().and_then(|open| Some(open.routes.get(key)?.1.clone()));
        if let Some(checked) = checked {
            self.serve(client, &key.0, key.1, &checked);
        }
    }

    /// The session's jobs share a network, so any of them can connect to this one's listeners.
    pub fn has_made(&self, client: &TcpStream) -> bool {
        let Ok(ends) = client.peer_addr().and_then(|from| Ok((from, client.local_addr()?))) else {
            return false;
        };
        let latest = *lock(&self.latest_socket);
        find_connection(self.reaper, ends, latest)
            .inspect(|found| *lock(&self.latest_socket) = Some(*found))
            .is_some()
    }

    pub fn is_published(&self, port: u16) -> bool {
        self.session.publishes(port)
    }

    /// Returns once the connection has ended.
    pub fn serve(self: &Arc<Self>, client: TcpStream, host: &Host, port: u16, checked: &[SocketAddr]) {
        let is_inspected = self.policy.requests.inspects(host, port);
        let record = || self.traffic.add(Traffic::Connection { host: host.to_string(), port, is_inspected });
        if !is_inspected {
            record();
            return self.relay(client, host, port, checked);
        }
        let (count, changed) = &self.inspected;
        *lock(count) += 1;
        match self.means.as_ref().filter(|_| self.has_made(&client)) {
            Some(means) => {
                record();
                Inspected { job: self, means, host, port, checked }.serve(client)
            }
            None => self.cut(&client, host, port),
        }
        *lock(count) -= 1;
        changed.notify_all();
    }

    pub fn cut(&self, client: &TcpStream, host: &Host, port: u16) {
        self.note(&format!(
            "The gate cut a connection to {host}:{port}, since no process of this job had it open."
        ));
        relay::reset(client)
    }

    /// A failure is noted before the client learns of it, so that it is in the job's result.
    fn relay(&self, client: TcpStream, host: &Host, port: u16, checked: &[SocketAddr]) {
        let connected = match self.proxies.for_route(host, port, checked) {
            Some(proxy) => crate::proxy::connect(proxy, host, port, &client),
            None => relay::dial(checked).map(Some),
        };
        match connected {
            Ok(Some(server)) => relay::join(client, server),
            Ok(None) => {}
            Err(error) => {
                self.note(&format!(
                    "The sandbox allows {host}:{port}, but the host could not connect to it: {error}."
                ));
                relay::reset(&client);
            }
        }
    }
}

/// Names that only a private resolver knows are not sent to a proxy on a wildcard's say-so.
fn looks_public(name: &str) -> bool {
    let private = ["arpa", "corp", "home", "internal", "intranet", "lan", "local", "localdomain", "svc"];
    name.rsplit_once('.').is_some_and(|(_, top)| !private.contains(&top))
}
