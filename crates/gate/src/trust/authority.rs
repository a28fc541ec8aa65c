//! The gate's own certificate authority. Its key is only ever in this process's memory.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use stockade_policy::Host;

use crate::session::lock;

const DAY: Duration = Duration::from_secs(86_400);
/// Browsers take none that lasts much longer.
const DAYS_OF_A_HOST: u32 = 30;
const DAYS_OF_THE_AUTHORITY: u32 = 3650;
/// A wildcard can lead to any number of hosts.
const MAX_KEPT: usize = 1000;

pub(crate) struct Authority {
    pub certificate: CertificateDer<'static>,
    issuer: Issuer<'static, KeyPair>,
    issued: Mutex<HashMap<Host, (Instant, ServerConfig)>>,
}

impl Authority {
    pub(super) fn new() -> io::Result<Self> {
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let mut params = params("Stockade's gate", DAYS_OF_THE_AUTHORITY, CertificateParams::default());
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate = params.self_signed(&key).map_err(io::Error::other)?.into();
        Ok(Self { certificate, issuer: Issuer::new(params, key), issued: Mutex::default() })
    }

    /// What it takes to answer in that host's name.
    pub fn standing_in_for(&self, host: &Host) -> io::Result<ServerConfig> {
        let mut issued = lock(&self.issued);
        if let Some((_, config)) = issued.get(host).filter(|(time, _)| time.elapsed() < DAY) {
            return Ok(config.clone());
        }
        if issued.len() >= MAX_KEPT {
            issued.clear();
        }
        let config = self.issue(host).map_err(io::Error::other)?;
        issued.insert(host.clone(), (Instant::now(), config.clone()));
        Ok(config)
    }

    fn issue(&self, host: &Host) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        let names = match host {
            Host::Localhost => ["localhost", "127.0.0.1", "::1"].map(String::from).into(),
            Host::Address(address) => vec![address.to_string()],
            _ => vec![host.to_string()],
        };
        let mut params =
            params("A host behind Stockade's gate", DAYS_OF_A_HOST, CertificateParams::new(names)?);
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python verifies strictly from 3.13 on, and refuses a certificate without it.
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.into()];
        let builder =
            ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        Ok(builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?)
    }
}

fn params(name: &str, days: u32, mut params: CertificateParams) -> CertificateParams {
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) =
        ((SystemTime::now() - DAY).into(), (SystemTime::now() + DAY * days).into());
    params
}
