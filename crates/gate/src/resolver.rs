//! Takes queries from a job's resolver socket, and answers those that need no lookup.

use std::net::{SocketAddr, UdpSocket};

use stockade_policy::{Host, NetworkPolicy};

use crate::dns::{Answer, Query, Verdict};

/// So that a flood of queries does not keep the caller from its other work.
const MAX_QUERIES_A_TURN: usize = 64;
const MAX_QUERY_BYTES: usize = 1024;

/// A query that still needs its answer.
pub(crate) struct Pending {
    query: Query,
    client: SocketAddr,
}

impl Pending {
    pub fn answer(&self, socket: &UdpSocket, answer: Answer) {
        if let Some(reply) = self.query.reply(answer) {
            let _ = socket.send_to(&reply, self.client);
        }
    }
}

/// Returns the queries for allowed hosts. `refused` hears of each other host before the client does.
pub(crate) fn take_queries(
    socket: &UdpSocket,
    policy: &NetworkPolicy,
    mut refused: impl FnMut(Host),
) -> Vec<(Host, Pending)> {
    let (mut bytes, mut lookups) = ([0; MAX_QUERY_BYTES], Vec::new());
    for _ in 0..MAX_QUERIES_A_TURN {
        let Ok((length, client)) = socket.recv_from(&mut bytes) else { break };
        let Some(query) = Query::parse(&bytes[..length]) else { continue };
        let pending = Pending { query, client };
        match pending.query.judge(policy) {
            Verdict::Settled(answer) => pending.answer(socket, answer),
            Verdict::Refused(host) => {
                refused(host);
                pending.answer(socket, Answer::NoSuchName);
            }
            Verdict::LookUp(host) => lookups.push((host, pending)),
        }
    }
    lookups
}
