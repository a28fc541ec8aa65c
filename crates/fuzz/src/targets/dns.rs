//! Any packet that a command sends to its resolver. Nothing here opens a socket.

use std::net::Ipv4Addr;

use simple_dns::{Packet, PacketFlag, RCODE};
use stockade_gate::{Answer, Query, Verdict};
use stockade_policy::NetworkPolicy;

pub fn check(input: &[u8]) {
    let Some(query) = Query::parse(input) else { return };
    assert_eq!(input[2] & 0x80, 0, "a response gets no reply");
    if let Verdict::LookUp(host) =
        query.judge(&NetworkPolicy::new(&["net:*.a.example".parse().unwrap()], &[]))
    {
        assert!(host.to_string().ends_with(".a.example"));
    }
    assert!(!matches!(query.judge(&NetworkPolicy::default()), Verdict::LookUp(_)));

    for (answer, code, most) in [
        (Answer::Address(Ipv4Addr::LOCALHOST), RCODE::NoError, 1),
        (Answer::NoRecord, RCODE::NoError, 0),
        (Answer::NoSuchName, RCODE::NameError, 0),
        (Answer::Failure, RCODE::ServerFailure, 0),
    ] {
        let bytes = query.reply(answer).unwrap();
        let reply = Packet::parse(&bytes).unwrap();
        assert_eq!((&bytes[..2], reply.rcode()), (&input[..2], code));
        assert!(reply.has_flags(PacketFlag::RESPONSE) && reply.answers.len() <= most && bytes.len() <= 512);
        assert!(Query::parse(&bytes).is_none());
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x01x\x01a\x07example\0\0\x01\0\x01".into(),
        // With EDNS.
        b"\0\x01\x01\x20\0\x01\0\0\0\0\0\x01\x09localhost\0\0\x1c\0\x01\0\0\x29\x04\xd0\0\0\0\0\0\0".into(),
        // With a record, whose names are compressed.
        b"\0\x02\0\0\0\x01\0\x01\0\0\0\0\x01b\0\0\x0f\0\x01\xc0\x0c\0\x0f\0\x01\0\0\0\0\0\x04\0\x01\xc0\x0c"
            .into(),
    ]
}
