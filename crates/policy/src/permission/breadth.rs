//! How much a permission takes in.

use std::path::Path;

use stockade_shell::normalize;

use super::http::HttpRule;
use super::network::{Host, NetRule};
use super::syntax::{Permission, expand};

impl Permission {
    /// What it opens, if that is as much as the home folder or every host.
    pub fn wide_extent(&self, workspace: &Path, home: Option<&Path>) -> Option<&'static str> {
        match self {
            _ if matches!(self.place(), Some(NetRule { host: Host::Any, .. })) => {
                Some("every host on the internet")
            }
            Self::Read(path) | Self::Write(path) => {
                let path = normalize(&expand(path, workspace, home)?);
                if path.parent().is_none() {
                    Some("the whole file system")
                } else {
                    home?.starts_with(path).then_some("the whole home folder")
                }
            }
            _ => None,
        }
    }

    /// Whether `other` lies within it, going by their absolute paths or their names alone.
    pub(crate) fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Net(rule), Self::Net(other)) => rule.contains(other),
            (Self::Http(rule), Self::Http(other)) => {
                rule.place.contains(&other.place) && rule.takes_in(other, HttpRule::allows)
            }
            (Self::Read(path) | Self::Write(path), Self::Read(other))
            | (Self::Write(path), Self::Write(other)) => other.starts_with(path),
            _ => self == other,
        }
    }
}

impl NetRule {
    fn contains(&self, other: &Self) -> bool {
        let has_host = match (&self.host, &other.host) {
            (Host::Any, Host::Below(_)) => true,
            (Host::Below(own), Host::Below(parent)) => {
                own == parent || self.host.covers(&Host::Name(parent.clone()))
            }
            (host, other) => host.covers(other),
        };
        has_host && other.ports().iter().all(|port| self.ports().contains(port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permission(text: &str) -> Permission {
        text.parse().unwrap()
    }

    #[test]
    fn one_contains_another_by_whole_labels_ports_and_folders() {
        for (wider, narrower, expected) in [
            ("net:*.a.example", "net:x.a.example", true),
            ("net:*.a.example", "net:*.x.a.example", true),
            ("net:*", "net:*.a.example", true),
            ("net:a.example", "net:a.example:443", true),
            ("write:/data", "read:/data/x", true),
            ("net:*.a.example", "net:a.example", false),
            ("net:a.example", "net:*.a.example", false),
            ("net:*.a.example", "net:x.a.example:22", false),
            ("net:a.example:443", "net:a.example", false),
            ("net:*", "net:192.0.2.1", false),
            ("net:*:80", "net:localhost:80", false),
            ("read:/data", "write:/data", false),
            ("write:/data", "write:/data2", false),
            ("write:/run", "socket:/run/a.sock", false),
        ] {
            assert_eq!(permission(wider).contains(&permission(narrower)), expected, "{wider} {narrower}");
        }
    }

    #[test]
    fn the_home_folder_what_is_above_it_and_all_hosts_are_wide() {
        let is_wide = |text| {
            permission(text).wide_extent("/home/ada/app".as_ref(), Some("/home/ada".as_ref())).is_some()
        };
        for text in ["read:~", "write:~/", "write:..", "read:/home", "read:/", "net:*", "net:*:22"] {
            assert!(is_wide(text), "{text}");
        }
        for text in ["write:~/data", "read:.", "read:/home/ad", "net:*.a.example"] {
            assert!(!is_wide(text), "{text}");
        }
    }
}
