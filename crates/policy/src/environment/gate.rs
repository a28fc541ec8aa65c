//! What a command has in place of the secrets that the gate adds, and how it comes to trust the gate.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// Each names a file of authorities, for OpenSSL and Go or for a program that has a list of its own.
pub const AUTHORITY_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];
/// These win over the ones above, so they are changed where the host has set them.
pub const OVERRIDING_AUTHORITY_VARIABLES: [&str; 3] =
    ["NIX_SSL_CERT_FILE", "NPM_CONFIG_CAFILE", "npm_config_cafile"];

/// The headers in which a placeholder is replaced, besides those that the configuration names.
pub const CREDENTIAL_HEADERS: [&str; 8] = [
    "authorization",
    "api-key",
    "apikey",
    "private-token",
    "x-api-key",
    "x-api-token",
    "x-auth-token",
    "x-goog-api-key",
];

/// A shorter value is part of other variables by chance.
const MIN_SOUGHT: usize = 8;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GateSecret {
    pub name: String,
    pub value: Vec<u8>,
}

impl std::fmt::Debug for GateSecret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.name)
    }
}

impl GateSecret {
    /// Those that the caller has a value for. One that was read from a file can end in a line break.
    pub(crate) fn all<'a>(
        names: impl Iterator<Item = &'a str>,
        environment: &[(OsString, OsString)],
    ) -> Vec<Self> {
        let names = Vec::from_iter(names);
        let is_wanted = |name: &&str| names.contains(name);
        let found = environment.iter().filter_map(|(name, value)| {
            Some(Self {
                name: name.to_str().filter(is_wanted)?.into(),
                value: value.as_encoded_bytes().trim_ascii().into(),
            })
        });
        found.filter(|secret| !secret.value.is_empty()).collect()
    }

    /// It is no secret, and is the same in every job, so a file that holds it goes on working.
    pub fn placeholder(&self) -> String {
        format!("stockade-{}-placeholder", self.name)
    }

    /// Whether another variable would give it away.
    pub(crate) fn is_in(&self, value: &OsString) -> bool {
        self.value.len() >= MIN_SOUGHT
            && value.as_encoded_bytes().windows(self.value.len()).any(|part| part == self.value)
    }
}

/// Call it last, so that the host's own settings do not win.
pub(super) fn add_trust(variables: &mut super::variables::Variables, [for_most, for_java]: [&str; 2]) {
    variables.extend(AUTHORITY_VARIABLES.map(|name| (name.into(), for_most.into())));
    for name in OVERRIDING_AUTHORITY_VARIABLES {
        variables.entry(name.into()).and_modify(|value| *value = for_most.into());
    }
    let java = variables.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    java.push(format!("{}-Djavax.net.ssl.trustStore={for_java}", if java.is_empty() { "" } else { " " }));
}
