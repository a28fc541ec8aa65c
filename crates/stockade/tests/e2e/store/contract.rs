//! What holds for every driver.

use serde_json::json;

use super::{Driver, Machine};
use crate::support::*;

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod on_a_folder {
            $(#[test] fn $test() { super::$test(super::Driver::Folder) })*
        }
        mod on_a_bucket {
            $(#[test] #[ignore = "needs tests/store/run"] fn $test() { super::$test(super::Driver::Bucket) })*
        }
    };
}

on_both!(
    a_file_comes_back_with_its_record,
    a_large_file_streams_in_little_memory,
    equal_bytes_count_once_and_limits_are_named,
    bad_paths_are_refused_by_name,
    tenants_and_workspaces_are_apart,
    pull_fetches_what_is_missing_and_keeps_unpushed_work,
    push_follows_no_link_and_reports_each_failure,
    writers_and_sweeps_side_by_side_lose_nothing,
    a_killed_put_leaves_the_old_file_or_the_new,
);

fn a_file_comes_back_with_its_record(driver: Driver) {
    let machine = Machine::new(driver);
    let record = machine.put("in/é 1+%#?.csv", "abc");
    let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_fields(
        &record,
        json!({"sha256": sha256, "size": 3, "media_type": "text/csv", "provenance": {"user": "tester"}}),
    );
    assert_eq!(machine.another().store(&["ls", "in/"])["files"], json!([record]));
    assert_eq!(
        machine.sh("store put - empty </dev/null >&2; store get empty; store get 'in/é 1+%#?.csv'"),
        "abc"
    );
    assert_eq!(machine.store(&["rm", "in/é 1+%#?.csv"]), record);
    assert_refused(&machine.store(&["get", "in/é 1+%#?.csv"]), "not_found", "not in the store");
    assert_refused(&machine.store(&["rm", "other"]), "not_found", "not in the store");
    assert_contains(&machine.sh("$STOCKADE gc"), "Freed");
    assert_eq!(machine.paths(), ["empty"]);
}

fn a_large_file_streams_in_little_memory(driver: Driver) {
    let machine = Machine::new(driver);
    // The smaller is a whole number of parts. Memory is counted above that for a tiny file, which
    // is mostly the debug binary's own pages.
    let printed = machine.sh(
        r#"head -c 130000001 /dev/urandom >big; head -c 10485760 big >even
        echo x >tiny; python3 -c 'import os, resource
def peak(name):
    assert os.system(f"$STOCKADE store put {name} {name} >&2 && $STOCKADE store get {name} >back && $STOCKADE store pull >&2") == 0
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
tiny = peak("tiny")
print(peak("big") - tiny)'
        cmp big back; cmp big storage/big; store put even even >&2; store get even | cmp - even"#,
    );
    assert!(printed.trim().parse::<u64>().unwrap() < 48 << 10, "{printed} KiB");
    assert_contains(
        &machine
            .sh(r#"TERM=xterm script -qec "stty cols 80 rows 24; $STOCKADE store put big again" /dev/null"#),
        "/123.98 MiB",
    );
}

fn equal_bytes_count_once_and_limits_are_named(driver: Driver) {
    let machine = Machine::new(driver);
    machine.set("quota = 10\nmax_file = 8");
    for path in ["a", "b", "c"] {
        assert_fields(&machine.put(path, "12345678"), json!({"size": 8}));
    }
    assert_refused(&machine.put("d", "123"), "quota_exceeded", "store.quota");
    assert_refused(&machine.put("a", "123"), "quota_exceeded", "store.quota");
    assert_refused(&machine.put("d", "123456789"), "too_large", "max_file");
    assert_contains(&machine.sh("yes | store put - d 2>&1 || true"), "max_file");
    machine.sh("store rm b; store rm c");
    assert_fields(&machine.put("a", "abcdefgh"), json!({"size": 8}));
    assert_eq!(machine.paths(), ["a"]);
}

fn bad_paths_are_refused_by_name(driver: Driver) {
    let machine = Machine::new(driver);
    for (path, cause) in [
        ("../x", "`..`"),
        ("a/../x", "`..`"),
        ("a\\..\\x", "`..`"),
        ("/x", "leading slash"),
        ("C:\\x", "drive letter"),
        ("c:x", "drive letter"),
        ("a\nb", "control character"),
        ("", "empty"),
        ("a//b", "empty"),
        ("a/.git/config", ".git"),
    ] {
        assert_refused(&machine.put(path, "x"), "invalid_argument", cause);
    }
    machine.put("a/b", "x");
    for path in ["a", "a/b/c"] {
        assert_refused(&machine.put(path, "x"), "conflict", "a file and a folder");
    }
    assert_eq!(machine.paths(), ["a/b"]);
}

fn tenants_and_workspaces_are_apart(driver: Driver) {
    let one = Machine::new(driver);
    one.put("a", "x");
    let other = one.another();
    for settings in ["", "workspace = 'other'", "workspace = 'shared'\ntenant = 'other'"] {
        other.set(settings);
        assert!(other.paths().is_empty());
        other.put("a", "x");
        other.sh("store rm a; $STOCKADE gc");
    }
    assert_eq!(one.sh("store get a"), "x");
}

fn pull_fetches_what_is_missing_and_keeps_unpushed_work(driver: Driver) {
    let machine = Machine::new(driver);
    for path in ["edited", "d/lost", "d/e/stale", "same", "dropped"] {
        machine.put(path, "1");
    }
    machine.write("workspace/storage/mine", "mine");
    assert_fields(&machine.store(&["pull"]), json!({"bytes": 5, "failed": []}));
    assert_fields(&machine.store(&["pull"]), json!({"transferred": [], "bytes": 0, "unchanged": 5}));

    assert_eq!(
        machine.sh("printf 3 >storage/edited; rm storage/d/lost; store rm dropped >&2; store get same"),
        "1"
    );
    for path in ["edited", "d/e/stale", "mine"] {
        machine.put(path, "2");
    }
    let expected = json!({"transferred": ["d/e/stale", "d/lost"], "kept": ["dropped", "edited", "mine"]});
    assert_fields(&machine.store(&["pull"]), expected);
    assert_eq!(machine.sh("cd storage; cat edited d/lost d/e/stale mine"), "312mine");

    let pushed = machine.store(&["push"]);
    assert_fields(&pushed, json!({"kept": ["dropped"], "unchanged": 3}));
    assert_eq!(
        (&pushed["transferred"], &pushed["failed"][0]["error"]["code"]),
        (&json!([]), &json!("conflict"))
    );
    assert_fields(
        &machine.store(&["push", "--force"]),
        json!({"transferred": ["dropped", "edited", "mine"]}),
    );
    assert_eq!(machine.sh("store get edited"), "3");
}

fn push_follows_no_link_and_reports_each_failure(driver: Driver) {
    let machine = Machine::new(driver);
    machine.configure(&format!(
        "deny = ['read:storage/hidden']\n[store]\nurl = {:?}\nmax_file = 8",
        machine.url
    ));
    machine.sh(
        "echo canary >../outside/f; mkdir -p storage/d; cd storage; echo 1 | tee d/a z hidden >$'new\\nline'
        ln -s ../../outside/f file; ln -s ../../outside folder; mkfifo pipe; seq 9 >large",
    );
    let pushed = machine.store(&["push", "--run", "r1", "--step", "s1"]);
    let failed: Vec<_> =
        pushed["failed"].as_array().unwrap().iter().map(|problem| &problem["path"]).collect();
    assert_eq!(json!(failed), json!(["new\nline", "file", "folder", "hidden", "large", "pipe"]));
    assert_eq!(machine.paths(), ["d/a", "z"]);
    assert_eq!(machine.store(&["get", "z"])["provenance"], json!({"run": "r1", "step": "s1"}));
    assert_eq!(machine.sh("store push >&2 || echo $?"), "1\n");

    machine.put("folder/planted", "x");
    machine.put("file", "x");
    assert_eq!(machine.store(&["pull"])["failed"].as_array().unwrap().len(), 2);
    machine.sh("mv storage old; ln -s ../outside storage");
    for verb in ["pull", "push"] {
        assert_fields(&machine.store(&[verb]), json!({"status": "refused"}));
    }
    assert_eq!(
        machine.sh("cat ../outside/f; test ! -e ../outside/planted; test ! -e ../outside/z"),
        "canary\n"
    );
}

fn writers_and_sweeps_side_by_side_lose_nothing(driver: Driver) {
    let first = Machine::new(driver);
    std::thread::scope(|scope| {
        for writer in 0..6 {
            let machine = first.another();
            // All keep dropping and storing the same bytes, which is what races with a sweep.
            let script = format!(
                "for i in 1 2 3 4 5; do echo {writer}-$i | store put - own/{writer}-$i
                 echo same | store put - same/{writer}; $STOCKADE gc; store get same/{writer}; store rm same/{writer}; done"
            );
            scope.spawn(move || machine.sh(&script));
        }
    });
    assert_fields(&first.store(&["pull"]), json!({"bytes": 30 * 4, "failed": []}));
    assert_eq!(first.sh("cd storage/own; cat *"), first.sh("ls storage/own"));
}

fn a_killed_put_leaves_the_old_file_or_the_new(driver: Driver) {
    let machine = Machine::new(driver);
    machine.sh("for delay in 0.01 0.03 0.06 0.1 0.2 0.4; do
           echo old | store put - f; head -c 20000000 /dev/urandom >new
           timeout -s KILL $delay $STOCKADE store put new f || true
           $STOCKADE gc; store get f >got; cmp -s got new || [ $(cat got) = old ]
         done");
}
