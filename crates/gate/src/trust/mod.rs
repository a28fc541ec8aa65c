//! Whom the gate trusts, and how jobs come to trust it.

mod authority;
mod java;
mod roots;
mod verifier;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::CertificateDer;

use crate::session::lock;
pub(crate) use authority::Authority;
pub(crate) use roots::Roots;
pub use roots::{IMAGE_BUNDLES, TrustedFiles};

/// One for a gate. Nothing is made before a job needs it.
#[derive(Default)]
pub(crate) struct Trust {
    authority: Mutex<Option<Arc<Authority>>>,
    roots: Mutex<Option<Arc<Roots>>>,
}

impl Trust {
    pub fn authority(&self) -> io::Result<Arc<Authority>> {
        let mut kept = lock(&self.authority);
        let authority = kept.take().map_or_else(|| Authority::new().map(Arc::new), Ok)?;
        Ok(kept.insert(authority).clone())
    }

    pub fn roots(&self, files: &TrustedFiles) -> io::Result<Arc<Roots>> {
        let mut kept = lock(&self.roots);
        let roots = kept.take().filter(|roots| roots.are_of(files));
        let roots = roots.map_or_else(|| Roots::read(files).map(Arc::new), Ok)?;
        Ok(kept.insert(roots).clone())
    }
}

/// Fills a job's two files of authorities. `of_image` is its image's own list, which the gate itself does not trust.
pub(crate) fn write_bundles(
    authority: &Authority,
    roots: &Roots,
    of_image: Option<File>,
    [pem, for_java]: &[File; 2],
) -> io::Result<()> {
    let of_image = of_image.map(roots::certificates_in).unwrap_or_default();
    let of_image = of_image.iter().filter(|own| !roots.certificates.contains(own));
    let all: Vec<&CertificateDer> =
        [&authority.certificate].into_iter().chain(roots.certificates.iter()).chain(of_image).collect();
    let as_pem = |certificate: &&CertificateDer| {
        let lines = String::from_iter(certificate.chunks(48).map(|line| STANDARD.encode(line) + "\n"));
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    // An earlier job may have had more.
    let fill = |file: &File, content: &[u8]| {
        file.write_all_at(content, 0).and_then(|()| file.set_len(content.len() as u64))
    };
    fill(pem, String::from_iter(all.iter().map(as_pem)).as_bytes())?;
    fill(for_java, &java::key_store(&all))
}
