//! The authorities that the host trusts: the system's, and those that the caller's variables name.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustls::client::WebPkiServerVerifier;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde::{Deserialize, Serialize};
use stockade_policy::{AUTHORITY_VARIABLES, OVERRIDING_AUTHORITY_VARIABLES};

use super::verifier::Verifier;

/// Where Debian and Alpine, Fedora, and SUSE keep theirs.
pub const IMAGE_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/var/lib/ca-certificates/ca-bundle.pem",
];
/// Of one file. The system's has about a fiftieth of that.
const MAX_BYTES: u64 = 10 << 20;

/// The files and folders that the caller's variables name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrustedFiles(Vec<OsString>);

impl TrustedFiles {
    pub fn from_environment(environment: &[(OsString, OsString)]) -> Self {
        let named = environment.iter().flat_map(|(name, value)| match name.to_str().unwrap_or_default() {
            "SSL_CERT_DIR" => std::env::split_paths(value).collect(),
            name if AUTHORITY_VARIABLES.contains(&name) || OVERRIDING_AUTHORITY_VARIABLES.contains(&name) => {
                vec![value.into()]
            }
            _ => Vec::<PathBuf>::new(),
        });
        Self(named.flat_map(std::path::absolute).map(Into::into).collect())
    }

    /// With the system's, each with what changes when it does.
    fn stamped(&self) -> Vec<(PathBuf, Option<[i64; 3]>)> {
        // A gate has no variables, so this finds the system's own.
        let system = openssl_probe::probe();
        let all = system.cert_file.into_iter().chain(system.cert_dir).chain(self.0.iter().map(Into::into));
        let stamp = |path: &Path| {
            path.metadata().ok().map(|found| [found.ino() as i64, found.ctime(), found.ctime_nsec()])
        };
        all.map(|path| (stamp(&path), path)).map(|(stamp, path)| (path, stamp)).collect()
    }
}

pub(crate) struct Roots {
    sources: Vec<(PathBuf, Option<[i64; 3]>)>,
    pub certificates: Arc<[CertificateDer<'static>]>,
    pub client: ClientConfig,
}

impl Roots {
    /// A file that cannot be read adds nothing, as in OpenSSL.
    pub(super) fn read(files: &TrustedFiles) -> io::Result<Self> {
        let (sources, mut seen) = (files.stamped(), HashSet::new());
        let within = |(path, _): &(PathBuf, _)| match path.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(_) => vec![path.clone()],
        };
        // It may lie where a command can leave a FIFO.
        let open = |path: PathBuf| {
            rustix::fs::open(path, OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
        };
        let found =
            sources.iter().flat_map(within).flat_map(open).flat_map(|file| certificates_in(file.into()));
        let certificates: Arc<[_]> = found.filter(|certificate| seen.insert(certificate.to_vec())).collect();
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        let builder =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let usual = WebPkiServerVerifier::builder_with_provider(
            store.clone().into(),
            builder.crypto_provider().clone(),
        )
        .build();
        let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let client = match usual {
            Ok(usual) => builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(Verifier { usual, listed: certificates.clone() })),
            // The host trusts nobody. Plain HTTP works all the same.
            Err(_) => builder.with_root_certificates(store),
        };
        let client = client.with_no_client_auth();
        Ok(Self { sources, certificates, client })
    }

    pub(super) fn are_of(&self, files: &TrustedFiles) -> bool {
        self.sources == files.stamped()
    }
}

/// Whatever else it holds, such as a key, is left behind.
pub(super) fn certificates_in(file: File) -> Vec<CertificateDer<'static>> {
    let mut text = Vec::new();
    if file.metadata().is_ok_and(|found| found.is_file()) {
        let _ = file.take(MAX_BYTES).read_to_end(&mut text);
    }
    CertificateDer::pem_slice_iter(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))
        .flatten()
        .collect()
}
