//! The keys that cannot make git run a program, or touch a file outside the checkout. Any other key is taken to.

use crate::config::{Change, Key, Settings};

/// Without a subsection, and whatever their value.
const PREFERENCES: &[&str] = &[
    "author.email",
    "author.name",
    "branch.autosetupmerge",
    "branch.autosetuprebase",
    "color.ui",
    "committer.email",
    "committer.name",
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.quotepath",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "fetch.prune",
    "index.sparse",
    "init.defaultbranch",
    "lfs.repositoryformatversion",
    "merge.conflictstyle",
    "pull.ff",
    "pull.rebase",
    "push.autosetupremote",
    "rebase.autostash",
    "rerere.enabled",
    "submodule.active",
    "user.email",
    "user.name",
];
const OF_BRANCH: &[&str] =
    &["description", "gh-merge-base", "github-pr-owner-number", "merge", "rebase", "vscode-merge-base"];
const OF_REMOTE: &[&str] = &["gh-resolved", "partialclonefilter", "promisor", "prune", "tagopt"];

/// What git writes when it makes a repository.
const STRUCTURE: &[&str] = &[
    "core.bare",
    "core.logallrefupdates",
    "core.precomposeunicode",
    "core.repositoryformatversion",
    "core.symlinks",
    "extensions.objectformat",
    "extensions.refstorage",
    "extensions.relativeworktrees",
    "extensions.submodulepathconfig",
    "extensions.worktreeconfig",
];

const SCHEMES: [&str; 4] = ["git", "http", "https", "ssh"];

/// Judges the changes to one repository's config.
pub struct Vetting<'a> {
    /// The config with all of the changes.
    pub result: &'a Settings,
    /// Whether a repository at this path, which may be relative, is out of a command's reach. A push runs its hooks.
    pub is_hosts_repository: &'a dyn Fn(&str) -> bool,
    /// Set for a repository that commands can write as a whole: whether `core.worktree` may have this value.
    pub is_own_checkout: Option<&'a dyn Fn(&str) -> bool>,
}

impl Vetting<'_> {
    pub fn is_harmless(&self, Change { key, after, .. }: &Change) -> bool {
        let all =
            |is_good: &dyn Fn(&str) -> bool| after.iter().all(|value| value.as_deref().is_some_and(is_good));
        let texts = after.iter().flatten().chain(&key.subsection);
        // Those were not read exactly, or could be read in another way.
        if texts
            .flat_map(|text| text.chars())
            .any(|c| c == '\u{fffd}' || c.is_control() && c != '\n' && c != '\t')
        {
            return false;
        }
        match (&*key.section, key.subsection.is_some(), &*key.name) {
            _ if is_preference(key) => true,
            ("remote" | "submodule", true, "url") | ("remote", true, "pushurl") => {
                all(&|url| self.is_ordinary_url(url))
            }
            _ if is_destination(key) => {
                all(&|remote| remote == "." || self.has_remote(remote) || self.is_ordinary_url(remote))
            }
            ("remote", true, "fetch") => all(&only_updates_remote_refs),
            ("branch", true, name) => OF_BRANCH.contains(&name),
            ("remote", true, name) => OF_REMOTE.contains(&name),
            ("submodule", true, "active" | "branch") => true,
            // A sparse checkout sets these. What they make git read is a config like any other.
            ("extensions", false, "worktreeconfig") if *after == [Some("true".into())] => true,
            ("core", false, "repositoryformatversion") if *after == [Some("1".into())] => true,
            ("core", false, "worktree") => self.is_own_checkout.is_some_and(all),
            _ => self.is_own_checkout.is_some() && STRUCTURE.contains(&&*key.to_string()),
        }
    }

    /// Git takes a name that no remote has for a path.
    fn has_remote(&self, name: &str) -> bool {
        let key = Key { section: "remote".into(), subsection: Some(name.into()), name: "url".into() };
        !self.result.values(&key).is_empty()
    }

    fn is_ordinary_url(&self, url: &str) -> bool {
        let is_host = |authority: &str| {
            // ssh would read a leading dash as an option, and git decodes a URL first.
            let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            let is_plain = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte));
            is_plain
                && !host.is_empty()
                && [user, host].iter().all(|part| !part.trim_start_matches('[').starts_with(['-', '%']))
        };
        if url.is_empty() || url.contains(char::is_control) {
            return false;
        }
        match (url.split_once("://"), url.split_once(':')) {
            (Some(("file", path)), _) => {
                path.starts_with('/') && !path.contains('%') && (self.is_hosts_repository)(path)
            }
            (Some((scheme, rest)), _) => {
                SCHEMES.contains(&scheme) && rest.split('/').next().is_some_and(is_host)
            }
            // Two colons name a helper program.
            (None, Some((host, path))) if !host.contains('/') => {
                is_host(host) && !path.starts_with([':', '-'])
            }
            (None, _) => !url.starts_with(['-', '~']) && (self.is_hosts_repository)(url),
        }
    }
}

/// Harmless in any of git's files, whatever its value.
pub fn is_preference(key: &Key) -> bool {
    key.subsection.is_none() && (key.section == "advice" || PREFERENCES.contains(&&*key.to_string()))
}

/// Whether it says where a push goes.
pub fn is_destination(key: &Key) -> bool {
    matches!(
        (&*key.section, key.subsection.is_some(), &*key.name),
        ("remote", true, "url" | "pushurl")
            | ("remote", false, "pushdefault")
            | ("branch", true, "remote" | "pushremote")
    )
}

/// Any other refspec could make a fetch overwrite the user's branches.
fn only_updates_remote_refs(refspec: &str) -> bool {
    refspec.split_once(':').is_none_or(|(_, local)| {
        local.starts_with("refs/remotes/") || local.starts_with("refs/tags/") && !refspec.starts_with('+')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_harmless(section: &str, line: &str) -> bool {
        let before = "[remote \"origin\"]\nurl = a.example:x\n";
        let result = Settings::parse(format!("{before}[{section}]\n{line}\n").as_bytes()).unwrap();
        let vetting = Vetting {
            result: &result,
            is_hosts_repository: &|path| path.starts_with("/srv/"),
            is_own_checkout: None,
        };
        let changes = Settings::parse(before.as_bytes()).unwrap().changes_to(&result);
        assert_eq!(changes.len(), 1);
        vetting.is_harmless(&changes[0])
    }

    #[test]
    fn a_url_is_ordinary_unless_it_can_run_something() {
        let judge = |url: &str| is_harmless("remote \"r\"", &format!("url = {url}"));
        for url in [
            "https://a.example/x.git",
            "git@a.example:x/y.git",
            "ssh://git@[::1]:2222/x",
            "/srv/x.git",
            "file:///srv/x",
        ] {
            assert!(judge(url), "{url}");
        }
        for url in [
            "ext::sh -c x",
            "fd::3",
            "hg://a.example",
            "ssh://-oProxyCommand=x/y",
            "ssh://%2doProxyCommand=x/y",
            "ssh://-u@a.example/y",
            "-oProxyCommand=x:y",
            "inner.git",
            "file:///work/inner.git",
            "~/x",
        ] {
            assert!(!judge(url), "{url}");
        }
    }

    #[test]
    fn tracking_and_identity_are_harmless_and_what_is_unknown_is_not() {
        for (section, line, expected) in [
            ("User", "Name = A B", true),
            ("branch \"b\"", "remote = origin", true),
            ("branch \"b\"", "remote = folder", false),
            ("branch \"b\"", "mergeoptions = -s x", false),
            ("remote \"r\"", "fetch = +refs/heads/*:refs/remotes/r/*", true),
            ("remote \"r\"", "fetch = +refs/heads/*:refs/heads/*", false),
            ("remote \"r\"", "uploadpack = x", false),
            ("remote \"r\"", "mirror", false),
            ("submodule \"s\"", "update = !x", false),
            ("user \"x\"", "name = A", false),
            ("core", "fsmonitor = x", false),
            ("core", "worktree = /", false),
            ("core", "bare = true", false),
            ("include", "path = x", false),
            ("novel", "key = 1", false),
        ] {
            assert_eq!(is_harmless(section, line), expected, "[{section}] {line}");
        }
    }
}
