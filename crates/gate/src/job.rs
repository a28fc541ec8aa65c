//! One job's policy in the gate: its lookups, and the listeners that they open.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex};

use stockade_policy::{Host, NetworkPolicy, Reach};

use crate::Proxies;
use crate::block::Block;
use crate::dns::Answer;
use crate::link::{Findings, Registration};
use crate::lookup::{self, Lookups};
use crate::relay::{self, Listener};
use crate::resolver::take_queries;
use crate::session::{Forward, Session, host_loopback, lock};

pub(crate) struct Job {
    pub resolver: UdpSocket,
    block: Block,
    policy: NetworkPolicy,
    proxies: Proxies,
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
    forwards: Vec<Forward>,
}

impl Job {
    pub fn open(
        Registration { policy, proxies }: Registration,
        resolver: UdpSocket,
        session: &Arc<Session>,
    ) -> io::Result<Arc<Self>> {
        let block = Block::of(resolver.local_addr()?.ip()).ok_or(io::ErrorKind::InvalidData)?;
        // They were an earlier job's.
        session.take_resets(block);
        let (lookups, findings, open) = Default::default();
        let job = Arc::new(Self {
            resolver,
            block,
            policy,
            proxies,
            session: Arc::clone(session),
            lookups,
            findings,
            open,
        });

        let outward =
            job.policy.fixed_destinations().into_iter().map(|(host, port)| Forward::Out(host, port));
        let forwards = outward.chain(job.policy.published.iter().map(|&port| Forward::In(port)));
        let forwards = forwards.filter(|forward| job.hold(forward)).collect();
        *lock(&job.open) = Some(Open { forwards, ..Open::default() });
        Ok(job)
    }

    fn hold(self: &Arc<Self>, forward: &Forward) -> bool {
        let (job, destination) = (Arc::downgrade(self), forward.clone());
        let proxies = self.proxies.clone();
        let dial = Arc::new(move |client| {
            let Forward::Out(host, port) = &destination else { return };
            let addresses = match host {
                Host::Address(address) => vec![(*address, *port).into()],
                _ => host_loopback(*port),
            };
            connect(client, host, *port, &addresses, &proxies, |note| {
                job.upgrade().into_iter().for_each(|job| job.note(&note))
            });
        });
        let held = self.session.hold(forward, dial).inspect_err(|error| match forward {
            Forward::Out(host, port) => {
                self.note(&format!("net:{host}:{port} is not in effect: in the session, {error}."))
            }
            Forward::In(port) => self.note(&format!("port:{port} is not published: on the host, {error}.")),
        });
        held.is_ok()
    }

    pub fn close(&self) {
        let open = lock(&self.open).take();
        open.iter().flat_map(|open| &open.forwards).for_each(|forward| self.session.release(forward));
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

    fn note(&self, note: &str) {
        lock(&self.findings).note(format!("{note:.300}"));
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
                    Arc::new(move |client| job.serve(client, &key)),
                )?
            }
        };
        open.routes.insert(key, (listener, checked));
        Ok(address)
    }

    fn serve(&self, client: TcpStream, key: &(Host, u16)) {
        let checked = lock(&self.open).as_ref().and_then(|open| Some(open.routes.get(key)?.1.clone()));
        if let Some(checked) = checked {
            connect(client, &key.0, key.1, &checked, &self.proxies, |note| self.note(&note));
        }
    }
}

/// A failure is noted before the client learns of it, so that it is in the job's result.
fn connect(
    client: TcpStream,
    host: &Host,
    port: u16,
    checked: &[SocketAddr],
    proxies: &Proxies,
    note: impl Fn(String),
) {
    let is_local = checked.iter().any(|address| address.ip().is_loopback());
    let connected = match proxies.for_host(host, port).filter(|_| !is_local) {
        Some(proxy) => crate::proxy::connect(proxy, host, port, &client),
        None => relay::dial(checked).map(Some),
    };
    match connected {
        Ok(Some(server)) => relay::join(client, server),
        Ok(None) => {}
        Err(error) => {
            note(format!("The sandbox allows {host}:{port}, but the host could not connect to it: {error}."));
            relay::reset(&client);
        }
    }
}

/// Names that only a private resolver knows are not sent to a proxy on a wildcard's say-so.
fn looks_public(name: &str) -> bool {
    let private = ["arpa", "corp", "home", "internal", "intranet", "lan", "local", "localdomain", "svc"];
    name.rsplit_once('.').is_some_and(|(_, top)| !private.contains(&top))
}
