//! A list of authorities in Java's own format, JKS, which every version of it reads without a password.

use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};

const MAGIC: u32 = 0xfeed_feed;
const VERSION: u32 = 2;
const TRUSTED_CERTIFICATE: u32 = 2;
/// That of Java's own list. A program that gives it has the checksum verified.
const PASSWORD: &str = "changeit";
/// Part of the format.
const SALT: &str = "Mighty Aphrodite";

pub(super) fn key_store(certificates: &[&CertificateDer]) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [MAGIC, VERSION, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (number, certificate) in certificates.iter().enumerate() {
        let (kind, time, length) =
            (TRUSTED_CERTIFICATE.to_be_bytes(), [0; 8], (certificate.len() as u32).to_be_bytes());
        store.extend(
            [&kind[..], &text(&number.to_string()), &time, &text("X.509"), &length, certificate].concat(),
        );
    }
    let password = Vec::from_iter(PASSWORD.encode_utf16().flat_map(u16::to_be_bytes));
    let checksum = Sha1::new_with_prefix(password).chain_update(SALT).chain_update(&store).finalize();
    [&store[..], &checksum].concat()
}
