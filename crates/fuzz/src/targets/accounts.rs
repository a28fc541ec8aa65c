//! The host's subordinate ids, and an image's users and groups.

use stockade_sandbox::LAST_ID;
use stockade_sandbox::parsers::{account_ids, first_id, name_of};

use crate::input::{fields, seed, text};

pub fn check(input: &[u8]) {
    let [user, passwd, group, ranges] = fields(input).map(text);
    if let Some(first) = first_id(&ranges, ["ada", "1000"]) {
        let gives_it =
            |line: &str| (line.contains("ada") || line.contains("1000")) && line.contains(&first.to_string());
        assert!(first.checked_add(LAST_ID).is_some() && ranges.lines().any(gives_it));
    }
    assert!(name_of(&passwd, "1000").is_none_or(|name| passwd.lines().any(|line| line.starts_with(&name))));
    if let Some((uid, groups)) = account_ids(&user, &passwd, &group) {
        // The kernel reads the last id as "unchanged", which would leave the job root.
        assert!(!groups.is_empty() && uid != u32::MAX && !groups.contains(&u32::MAX));
        assert!(user.parse() == Ok(uid) || passwd.contains(&user) && passwd.contains(&uid.to_string()));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let passwd = "root:x:0:0::/root:/bin/sh\nada:x:1000:1000:Ada:/home/ada:/bin/sh\n";
    let all = [
        [
            "ada",
            passwd,
            "staff:x:50:bob,ada\nlast:x:4294967294:ada\n",
            "bob:100000:65536\nada:165536:65536\n",
        ],
        ["4294967294", passwd, "", "1000: 4294901759 :65536\n"],
    ];
    all.map(|fields| seed(&[], &fields.map(str::as_bytes))).into()
}
