//! Makes the S3 client from the standard variables.

use std::collections::BTreeMap;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path as Key;
use object_store::signer::Url;
use object_store::{ClientOptions, RetryConfig};

use super::Bucket;
use crate::path::is_plain;

/// Each is a whole way to get credentials.
const CREDENTIALS: [&[&str]; 5] = [
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
    &["AWS_METADATA_ENDPOINT"],
];

impl Bucket {
    /// Sends nothing. An error says what to fix.
    pub fn new(name: &str, root: &str, variables: &BTreeMap<String, String>) -> Result<Self, String> {
        check_credentials(variables)?;
        let options = ClientOptions::new()
            .with_timeout_disabled()
            .with_connect_timeout(Duration::from_secs(10))
            .with_read_timeout(Duration::from_secs(120));
        let retry = RetryConfig { max_retries: 5, ..RetryConfig::default() };
        let mut builder = AmazonS3Builder::new().with_client_options(options).with_retry(retry);
        for (name, value) in variables.iter().filter(|(name, _)| name.starts_with("AWS_")) {
            let Ok(key) = name.to_ascii_lowercase().parse() else { continue };
            if matches!(key, AmazonS3ConfigKey::Endpoint | AmazonS3ConfigKey::S3Endpoint) {
                let url =
                    Url::parse(value.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                let url =
                    url.ok_or_else(|| format!("{name} must be a URL such as https://s3.example.com"))?;
                builder = builder
                    .with_allow_http(url.scheme() == "http")
                    .with_config(key, url.as_str().trim_end_matches('/'));
            } else if value.trim().bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
                builder = builder.with_config(key, value.trim());
            } else {
                return Err(format!("{name} holds a character that cannot be sent"));
            }
        }
        if !builder.get_config_value(&AmazonS3ConfigKey::Region).is_none_or(|region| is_plain(&region)) {
            return Err("AWS_REGION must be a region such as eu-west-1".into());
        }
        if name.is_empty() || !is_plain(name) {
            return Err("store.url must name a bucket, as in s3://bucket/prefix".into());
        }
        Ok(Self {
            client: builder.with_bucket_name(name).build().map_err(|error| error.to_string())?,
            runtime: Runtime::new().map_err(|error| error.to_string())?,
            root: Key::parse(root)
                .map_err(|error| format!("the prefix in store.url is unusable: {error}"))?,
            large_transfer: Default::default(),
        })
    }
}

/// With none, the client would wait on the address of a cloud's metadata service.
fn check_credentials(variables: &BTreeMap<String, String>) -> Result<(), String> {
    let is_set = |name: &&&str| variables.contains_key(**name);
    let chosen =
        CREDENTIALS.iter().find(|names| names.iter().any(|name| is_set(&name))).unwrap_or(&CREDENTIALS[0]);
    let missing: Vec<&str> = chosen.iter().filter(|name| !is_set(name)).copied().collect();
    match missing.is_empty() {
        true => Ok(()),
        false => Err(format!("a bucket needs credentials. Set {}", missing.join(" and "))),
    }
}

/// Its threads keep transfers going while the caller reads and hashes.
pub(super) struct Runtime {
    pub handle: tokio::runtime::Handle,
    owned: Option<tokio::runtime::Runtime>,
}

impl Runtime {
    fn new() -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), owned: Some(runtime) })
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.handle.block_on(work)
    }
}

impl Drop for Runtime {
    /// An ordinary drop panics in async code.
    fn drop(&mut self) {
        self.owned.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}
