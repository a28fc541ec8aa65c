//! The supervisor's side: a job's resolver, and its standing with the gate.

use std::io;
use std::net::{IpAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use stockade_policy::{GateSecret, Host, HttpRule, Limits, NetworkPolicy};
use stockade_sandbox::sys::Channel;

use crate::block::Block;
use crate::dns::Answer;
use crate::resolver::take_queries;
use crate::{Proxies, TrustedFiles};

const PATIENCE: Duration = Duration::from_secs(5);
const MAX_FINDINGS: usize = 10;
const MAX_NOTES: usize = 3;

/// A job's first message to the gate. Its resolver's socket comes with it. If it has an [`Inspection`], so do its two
/// files of authorities, and then any list of them that its image has.
#[derive(Debug, Serialize, Deserialize)]
pub struct Registration {
    pub policy: NetworkPolicy,
    pub proxies: Proxies,
    /// All of the job's processes lie below this one.
    pub reaper: i32,
    pub inspection: Option<Inspection>,
}

/// For a job whose connections the gate may have to look into.
#[derive(Debug, Serialize, Deserialize)]
pub struct Inspection {
    pub secrets: Vec<GateSecret>,
    pub credential_headers: Vec<String>,
    pub trusted: TrustedFiles,
}

/// What it takes to write a job's traffic to the audit log.
#[derive(Debug, Serialize, Deserialize)]
pub struct Audit {
    pub job_id: u64,
    pub limits: Limits,
    /// The names and the values that must not show there.
    pub masked: Vec<(String, Vec<u8>)>,
}

/// The first two are answered by [`Findings`], as the registration is.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Report,
    /// Answered once the job's listeners are closed.
    Close,
    Begin(Box<Audit>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// A name that was refused at its lookup has no port.
    pub refused: Vec<(Host, Option<u16>)>,
    /// What would have allowed the requests that were refused.
    pub refused_requests: Vec<HttpRule>,
    /// A host for which a program left without a request, having seen the gate's certificate.
    pub distrusted: Option<Host>,
    /// What went wrong with something that was allowed.
    pub notes: Vec<String>,
}

impl Findings {
    pub(crate) fn refuse(&mut self, host: Host, port: Option<u16>) {
        let refusal = (host, port);
        if self.refused.len() < MAX_FINDINGS && !self.refused.contains(&refusal) {
            self.refused.push(refusal);
        }
    }

    pub(crate) fn refuse_request(&mut self, rule: HttpRule) {
        if self.refused_requests.len() < MAX_FINDINGS && !self.refused_requests.contains(&rule) {
            self.refused_requests.push(rule);
        }
    }

    pub(crate) fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// A job that may reach nothing needs no gate: its supervisor refuses each name itself.
#[derive(Debug)]
pub struct JobNetwork {
    resolver: UdpSocket,
    gate: Option<Channel>,
    /// What was registered, for telling a refusal from a failure if the gate stops.
    policy: NetworkPolicy,
    findings: Findings,
}

impl JobNetwork {
    /// Call it from inside the session's network namespace.
    pub fn claim() -> io::Result<Self> {
        let resolver = Block::claim()?;
        resolver.set_nonblocking(true)?;
        Ok(Self { resolver, gate: None, policy: NetworkPolicy::default(), findings: Findings::default() })
    }

    pub fn resolver_address(&self) -> io::Result<IpAddr> {
        Ok(self.resolver.local_addr()?.ip())
    }

    /// Returns once the job's fixed listeners and published ports are open.
    pub fn register(
        &mut self,
        gate: UnixStream,
        registration: &Registration,
        files: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let mut gate = Channel::new(gate);
        gate.send_with(registration, &[&[self.resolver.as_fd()], files].concat())?;
        self.findings = gate.receive(Some(Instant::now() + PATIENCE))?;
        self.gate = Some(gate);
        self.policy = registration.policy.clone();
        Ok(())
    }

    /// Call it once the job has its id. A gate that has stopped shows in the findings.
    pub fn begin(&mut self, audit: impl FnOnce() -> Audit) {
        if let Some(gate) = &mut self.gate {
            let _ = gate.send(&Request::Begin(audit().into()));
        }
    }

    /// Makes it ready for another job, once the last one's findings have been taken.
    pub fn reset(&mut self) {
        (self.gate, self.policy) = Default::default();
        self.refuse_queries();
        self.findings = Findings::default();
    }

    /// The socket to watch, while it is ours to answer.
    pub fn queries(&self) -> Option<&UdpSocket> {
        self.gate.is_none().then_some(&self.resolver)
    }

    pub fn refuse_queries(&mut self) {
        let allowed = take_queries(&self.resolver, &self.policy, |host| self.findings.refuse(host, None));
        // Only a gate that has stopped leaves these.
        allowed.iter().for_each(|(_, pending)| pending.answer(&self.resolver, Answer::Failure));
    }

    /// `is_last` also ends the job's access, before it returns.
    pub fn findings(&mut self, is_last: bool) -> &Findings {
        if let Some(gate) = &mut self.gate {
            let request = if is_last { Request::Close } else { Request::Report };
            match gate.send(&request).and_then(|()| gate.receive(Some(Instant::now() + PATIENCE))) {
                Ok(findings) => self.findings = findings,
                Err(_) => {
                    self.findings.note(
                        "The network gate stopped while the job ran, which cut its connections.".into(),
                    );
                    self.gate = None;
                }
            }
        }
        self.gate.take_if(|_| is_last);
        &self.findings
    }
}

#[cfg(test)]
mod tests {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use simple_dns::{CLASS, Name, Packet, Question, RCODE, TYPE};

    use super::*;

    fn ask(network: &mut JobNetwork, name: &str) -> RCODE {
        let mut query = Packet::new_query(1);
        query.questions.push(Question::new(
            Name::new(name).unwrap(),
            TYPE::A.into(),
            CLASS::IN.into(),
            false,
        ));
        let client = UdpSocket::bind("127.0.0.1:0").unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        let resolver = network.queries().unwrap();
        client.send_to(&query.build_bytes_vec().unwrap(), resolver.local_addr().unwrap()).unwrap();
        poll(&mut [PollFd::new(resolver, PollFlags::IN)], Timespec::try_from(PATIENCE).ok().as_ref())
            .unwrap();
        network.refuse_queries();
        let mut reply = [0; 512];
        let length = client.recv(&mut reply).unwrap();
        Packet::parse(&reply[..length]).unwrap().rcode()
    }

    #[test]
    fn once_the_gate_has_stopped_an_allowed_name_fails_and_is_not_called_refused() {
        let resolver = UdpSocket::bind("127.0.0.1:0").unwrap();
        resolver.set_nonblocking(true).unwrap();
        let (gate, policy, findings) = Default::default();
        let mut network = JobNetwork { resolver, gate, policy, findings };

        let (ours, theirs) = UnixStream::pair().unwrap();
        let mut gate = Channel::new(theirs);
        gate.send(&Findings::default()).unwrap();
        let policy = NetworkPolicy::new(&["net:a.example".parse().unwrap()], &[]);
        network
            .register(
                ours,
                &Registration { policy, proxies: Proxies::default(), reaper: 1, inspection: None },
                &[],
            )
            .unwrap();
        drop(gate);
        assert!(network.findings(false).notes[0].contains("gate stopped"));

        assert_eq!(ask(&mut network, "a.example"), RCODE::ServerFailure);
        assert_eq!(ask(&mut network, "b.example"), RCODE::NameError);
        assert_eq!(network.findings(true).refused, [(Host::name("b.example").unwrap(), None)]);
    }
}
