//! Masking two secrets in a stream.

use stockade_output::Masker;

use crate::input::{chunks, fields, numbers, seed};

pub fn check(input: &[u8]) {
    let (lengths, rest) = numbers::<3>(input);
    let [one, other, stream] = fields(rest);
    let mut masker = Masker::new([("A", one), ("B", other)]);
    let whole = masker.mask_bytes(stream);
    let mut streamed: Vec<u8> =
        chunks(stream, &lengths).flat_map(|chunk| masker.feed(chunk).to_vec()).collect();
    streamed.extend(masker.finish());
    assert_eq!(streamed.escape_ascii().to_string(), whole.escape_ascii().to_string());
    assert!(masker.holds_secret(stream) || whole == stream);

    // A marker can spell a secret by chance, so only the text between markers counts.
    let is_marker = |bytes: &[u8]| bytes.starts_with(b"[secret:A]") || bytes.starts_with(b"[secret:B]");
    let mut rest = &whole[..];
    while !rest.is_empty() {
        let length = (0..rest.len()).find(|&at| is_marker(&rest[at..])).unwrap_or(rest.len());
        for secret in [one, other] {
            let long_lines = secret.split(|&byte| byte == b'\n').filter(|line| line.trim_ascii().len() >= 16);
            for hidden in long_lines.chain([secret]).map(<[u8]>::trim_ascii).filter(|part| !part.is_empty()) {
                assert!(!rest[..length].windows(hidden.len()).any(|window| window == hidden));
            }
        }
        rest = rest.get(length + "[secret:A]".len()..).unwrap_or_default();
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        seed(&[1, 2, 3], &[b"abab", b"ababc\n", b"x abababc ab"]),
        seed(&[5, 1, 9], &[b"the first long line\n  second", b"t", b"the first long line\r\n  second\r\n"]),
    ]
}
