//! Just enough of a DNS server to hand out addresses.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use stockade_policy::Host;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Answer {
    Address(Ipv4Addr),
    NoSuchName,
    Failure,
}

pub(crate) struct Query {
    bytes: Vec<u8>,
    client: SocketAddr,
    /// `None` unless it asks for the address of a well-formed name.
    pub host: Option<Host>,
}

impl Query {
    /// `None` when the socket has no more for now, or has been shut.
    pub fn receive(socket: &UdpSocket) -> Option<Self> {
        let mut bytes = vec![0; 1024];
        let (length, client) = socket.recv_from(&mut bytes).ok()?;
        bytes.truncate(length);
        let packet = Packet::parse(&bytes).ok();
        let question = packet.as_ref().and_then(|packet| packet.questions.first());
        let question =
            question.filter(|question| matches!(question.qtype, QTYPE::TYPE(TYPE::A | TYPE::AAAA)));
        let host = question.and_then(|question| Host::name(&question.qname.to_string()));
        Some(Self { bytes, client, host })
    }

    /// A question for another type than `A` gets the same verdict, with no record.
    pub fn answer(&self, socket: &UdpSocket, answer: Answer) {
        let Some(query) =
            Packet::parse(&self.bytes).ok().filter(|packet| !packet.has_flags(PacketFlag::RESPONSE))
        else {
            return;
        };
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.extend(query.questions.into_iter().take(1));
        match (answer, reply.questions.first()) {
            (Answer::Address(address), Some(question)) if question.qtype == QTYPE::TYPE(TYPE::A) => {
                reply.answers.push(ResourceRecord::new(
                    question.qname.clone(),
                    CLASS::IN,
                    0,
                    RData::A(address.into()),
                ));
            }
            (Answer::Address(_), _) => {}
            (Answer::NoSuchName, _) => *reply.rcode_mut() = RCODE::NameError,
            (Answer::Failure, _) => *reply.rcode_mut() = RCODE::ServerFailure,
        }
        if let Ok(bytes) = reply.build_bytes_vec_compressed() {
            let _ = socket.send_to(&bytes, self.client);
        }
    }
}
