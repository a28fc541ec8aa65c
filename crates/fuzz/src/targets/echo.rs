//! A response in which the gate masks a secret, cut at any place.

use stockade_gate::EchoMask;

use crate::input::{fields, numbers, seed};

/// The mask leaves a shorter one alone.
const MIN_MASKED: usize = 8;

pub fn check(input: &[u8]) {
    let ([size], rest) = numbers::<1>(input);
    let [secret, before, after] = fields(rest);
    let (mut mask, body) = (EchoMask::new([secret].into_iter()), [before, secret, after].concat());
    let mut shown =
        Vec::from_iter(body.chunks(size + 1).flat_map(|chunk| mask.feed(chunk.to_vec().into(), true)));
    shown.extend(mask.release());
    assert_eq!(shown.len(), body.len());
    assert!(shown.iter().zip(&body).all(|(shown, sent)| shown == sent || *shown == b'*'));
    if secret.len() >= MIN_MASKED
        && secret.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_./+=".contains(byte))
    {
        assert!(shown[before.len()..][..secret.len()].iter().all(|byte| *byte == b'*'));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let with = |size, fields: [&str; 3]| seed(&[size], &fields.map(str::as_bytes));
    vec![
        with(0, ["aaaaaaaab", "aaaa", "aaab"]),
        with(32, ["aaaaaaaaa", "aa", "b"]),
        with(6, ["key/0123456789", "key/01 key", "a2V5LzAxMjM0NTY3ODk"]),
    ]
}
