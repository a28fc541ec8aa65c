//! The messages between Stockade's processes, over a socket pair in any chunking.

use std::fmt::Debug;
use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;
use stockade_engine::{Ask, ViewRequest};
use stockade_jobs::{Control, Hello, Launch, Update};
use stockade_sandbox::sys::Channel;

use crate::input::{chunks, numbers};

/// Less than a socket holds, so that a write never waits.
const MAX_BYTES: usize = 16 << 10;

pub fn check(input: &[u8]) {
    let ([kind, one, other], bytes) = numbers(&input[..input.len().min(MAX_BYTES)]);
    let checks = [
        check_as::<Hello>,
        check_as::<Launch>,
        check_as::<Control>,
        check_as::<Update>,
        check_as::<Ask>,
        check_as::<ViewRequest>,
    ];
    checks[kind % checks.len()](bytes, &[one, other]);
    // A length rarely survives a mutation of what it measures.
    checks[kind % checks.len()](&frame(bytes.get(4..).unwrap_or_default()), &[MAX_BYTES]);
}

fn check_as<T: Serialize + DeserializeOwned + Debug>(bytes: &[u8], lengths: &[usize]) {
    let (messages, ending) = receive::<T>(bytes, lengths);
    assert!(matches!(ending, ErrorKind::InvalidData | ErrorKind::UnexpectedEof), "{ending}");
    let shown = format!("{messages:?}");
    let (at_once, same_ending) = receive::<T>(bytes, &[usize::MAX]);
    assert_eq!((&shown, ending), (&format!("{at_once:?}"), same_ending));

    let encoded: Vec<u8> =
        messages.iter().flat_map(|each| frame(&postcard::to_stdvec(each).unwrap())).collect();
    assert_eq!(format!("{:?}", receive::<T>(&encoded, &[usize::MAX]).0), shown);
}

/// The messages up to the first error, and that error.
fn receive<T: DeserializeOwned>(bytes: &[u8], lengths: &[usize]) -> (Vec<T>, ErrorKind) {
    let (sender, receiver) = UnixStream::pair().unwrap();
    let (mut channel, mut messages) = (Channel::new(receiver), Vec::new());
    let mut chunks = chunks(bytes, lengths);
    loop {
        match channel.try_receive() {
            Ok(Some(message)) => messages.push(message),
            Ok(None) => match chunks.next() {
                Some(chunk) => (&sender).write_all(chunk).unwrap(),
                None => sender.shutdown(std::net::Shutdown::Write).unwrap(),
            },
            Err(error) => return (messages, error.kind()),
        }
    }
}

fn frame(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), body].concat()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |kind: u8, bodies: &[&[u8]]| {
        [kind, 3, 9].into_iter().chain(bodies.iter().flat_map(|body| frame(body))).collect()
    };
    // In `postcard`, zeros are empty lists, `None` and first variants, so they fill any struct.
    vec![
        seed(0, &[&[&b"\x011\x01x"[..], &[7; 16], b"\x01t\x01\x01\x01\x02/w\x01\x01/", &[0; 40]].concat()]),
        seed(1, &[&[0; 120]]),
        seed(2, &[b"\0", b"\x02\x02hi\x01", b"\x09\x18\x50"]),
        seed(3, &[b"\0\x02{}", b"\x02\x01\x02hi", b"\x07\x01\x01$\x01\x02\0\x01"]),
        seed(4, &[&[0; 40], b"\x02\x01\0\x01a", b"\x03"]),
        seed(5, &[&[0; 5], &[&[0, 0, 0, 0, 1][..], &[0; 40]].concat()]),
    ]
}

#[test]
fn every_seed_decodes() {
    let counts: [fn(&[u8]) -> usize; 6] = [
        |bytes| receive::<Hello>(bytes, &[1]).0.len(),
        |bytes| receive::<Launch>(bytes, &[1]).0.len(),
        |bytes| receive::<Control>(bytes, &[1]).0.len(),
        |bytes| receive::<Update>(bytes, &[1]).0.len(),
        |bytes| receive::<Ask>(bytes, &[1]).0.len(),
        |bytes| receive::<ViewRequest>(bytes, &[1]).0.len(),
    ];
    let decoded: Vec<usize> = seeds().iter().zip(counts).map(|(seed, count)| count(&seed[3..])).collect();
    assert_eq!(decoded, [1, 1, 3, 3, 3, 2]);
}
