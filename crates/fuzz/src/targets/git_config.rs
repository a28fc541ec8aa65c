//! Git's configuration: reading it, editing it, vetting a change and taking logins out.

use stockade_git::{Settings, Vetting, edit, read_past_errors, without_logins};

use crate::input::{fields, seed};

/// With each of these, git runs a program or reads another file.
const OBEYED: [&str; 9] =
    ["command", "editor", "fsmonitor", "helper", "hookspath", "pager", "path", "sshcommand", "uploadpack"];

pub fn check(input: &[u8]) {
    let [old, new] = fields(input);
    let lenient = read_past_errors(old.into());
    let Ok(before) = Settings::parse(old) else { return };
    assert_eq!(lenient.len(), before.keys().map(|key| before.values(key).len()).sum::<usize>());
    if let Ok(cleared) = without_logins(old) {
        assert!(Settings::parse(&cleared).unwrap().keys().all(|key| key.section != "credential"));
        assert_eq!(without_logins(&cleared).ok(), Some(cleared));
    }

    let Ok(after) = Settings::parse(new) else { return };
    let changes = before.changes_to(&after);
    if let Ok(edited) = edit(old, &changes) {
        assert_eq!(Settings::parse(&edited).unwrap(), after);
    }
    let vetting = Vetting { result: &after, is_hosts_repository: &|_| false, is_own_checkout: None };
    for change in
        changes.iter().filter(|change| change.key.section != "advice" && vetting.is_harmless(change))
    {
        assert!(!OBEYED.contains(&&*change.key.name) && change.key.section != "alias", "{change:?}");
        for url in change.after.iter().flatten().filter(|_| change.key.name.ends_with("url")) {
            assert!(url.contains(':') && !url.starts_with(['-', '/']) && !url.starts_with("ext::"), "{url}");
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let pairs = [
        [
            "[core]\n\tbare = false ; why\n[remote \"o\"]\n\turl = https://a:b@h.test/r\n[credential]\n\thelper = x\n",
            "[user]name=\"a \\\n b\"\n[remote \"o\"]\n\turl = git@h.test:r\n\tfetch = +refs/heads/*:refs/remotes/o/*\n",
        ],
        ["[branch.Main]\nrebase\n[bad\n", ""],
        [
            "",
            "[core]\npager = less\n[remote \"p\"]\npushurl = ssh://[::1]/r\nurl = ext::x\n[branch \"b\"]\nremote = p",
        ],
    ];
    pairs.map(|pair| seed(&[], &pair.map(str::as_bytes))).into()
}
