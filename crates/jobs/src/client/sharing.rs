//! Decides what a job shares with the others of its session.

use std::ffi::OsString;
use std::path::Path;

use sha2::{Digest, Sha256};
use stockade_policy::{Config, Permission, Reads, secrets};
use stockade_sandbox::{Layout, Stamp, has_landlock_behind_mounts};

use crate::protocol::SandboxSpec;

/// `config` holds the job's grant.
pub(super) fn sandbox_spec(
    config: &Config,
    environment: &[(OsString, OsString)],
    layout: Option<(&Layout, Stamp)>,
) -> SandboxSpec {
    let has_rules_in_shm =
        |(layout, _): (&Layout, _)| layout.rules_below(Path::new("/dev/shm")).next().is_some();
    SandboxSpec {
        stamp: layout.map_or_else(Stamp::default, |(_, stamp)| stamp),
        table: table_name(config, environment, has_landlock_behind_mounts()),
        // What a job keeps there counts as its memory.
        shares_shm: config.limits.memory.is_none() && !layout.is_some_and(has_rules_in_shm),
        layout: layout.map(|(layout, _)| layout.clone()),
    }
}

/// Jobs share a table only if neither could borrow anything from the other through it.
fn table_name(config: &Config, environment: &[(OsString, OsString)], has_landlock: bool) -> String {
    let has_landlock = has_landlock && !config.allows(&Permission::UserNamespaces);
    // Any process in a table can read another's command line, where a secret or a file's content often ends up.
    let secrets = secrets(config, environment).into_iter();
    let mut parts: Vec<Vec<u8>> = secrets
        .map(|(name, value)| [b"secret", name.as_bytes(), value.as_encoded_bytes()].join(&b' '))
        .collect();
    parts.extend((config.reads == Reads::Strict).then(|| "strict".into()));
    // Only Landlock keeps one job from tracing another, and from its environment, descriptors and files.
    let counts = |permission: &&Permission| !has_landlock || matches!(permission, Permission::Read(_));
    parts.extend((!has_landlock).then(|| config.mode.to_string().into()));
    parts.extend(config.allow.iter().filter(counts).map(|permission| format!("allow {permission}").into()));
    parts.extend(config.deny.iter().filter(counts).map(|permission| format!("deny {permission}").into()));
    parts.sort();
    parts.dedup();
    hex::encode(&Sha256::digest(parts.join(&0))[..8])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(allow: &[&str], value: &str, has_landlock: bool) -> String {
        let config =
            Config { allow: allow.iter().map(|text| text.parse().unwrap()).collect(), ..Config::default() };
        table_name(&config, &[("TOKEN".into(), value.into())], has_landlock)
    }

    #[test]
    fn what_jobs_may_read_always_parts_them_and_other_access_does_so_without_landlock() {
        for has_landlock in [true, false] {
            let plain = table(&[], "a", has_landlock);
            assert_eq!(plain, table(&[], "b", has_landlock));
            assert_ne!(plain, table(&["secret:TOKEN"], "a", has_landlock));
            assert_ne!(
                table(&["secret:TOKEN"], "a", has_landlock),
                table(&["secret:TOKEN"], "b", has_landlock)
            );
            assert_ne!(plain, table(&["read:/data"], "a", has_landlock));
            for wider in ["net:a.example", "write:/data", "socket:/s"] {
                assert_eq!(plain == table(&[wider], "a", has_landlock), has_landlock, "{wider}");
            }
        }
    }

    #[test]
    fn a_job_that_may_make_namespaces_shares_only_with_its_equals() {
        let nesting = table(&["kernel:userns"], "a", true);
        assert_ne!(nesting, table(&[], "a", true));
        for wider in ["net:a.example", "write:/data", "agent:ssh"] {
            assert_ne!(nesting, table(&["kernel:userns", wider], "a", true), "{wider}");
        }
    }
}
