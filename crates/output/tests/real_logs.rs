//! What a model is shown of real tools' failures. `logs/record` made the logs.

use std::fs::File;

use stockade_output::{Log, LogWriter, Stream, excerpts};

const DEFAULT_BUDGET: usize = 8 << 10;

fn check(name: &str, causes: &[&str]) {
    let raw = std::fs::read(format!("{}/tests/logs/{name}.log", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let open = || File::open(folder.path()).unwrap();
    let mut writer = LogWriter::new(open().into(), 64 << 20);
    writer.write(Stream::Stdout, &raw);
    let logs = Log::open_both(open(), Some(writer.produced())).unwrap();
    let [shown, _] = excerpts(&logs, [0, 0], DEFAULT_BUDGET, None).unwrap();

    for cause in causes {
        assert!(shown.text.contains(cause), "no {cause:?} in {}", shown.text);
    }
    insta::assert_snapshot!(
        name,
        format!("{} bytes shown of {}\n\n{}", shown.text.len(), raw.len(), shown.text)
    );
}

#[test]
fn cargo_build() {
    check("cargo-build", &["error[E0308]: mismatched types", "--> src/lib.rs:61"]);
}

#[test]
fn cargo_test() {
    check("cargo-test", &["panicked at src/lib.rs:200", "account 200 is overdrawn", "399 passed; 1 failed"]);
}

#[test]
fn pytest() {
    check("pytest", &["ZeroDivisionError", "assert 200 != 200", "2 failed, 298 passed"]);
}

#[test]
fn npm() {
    check("npm", &["✖ balances account 200", "AssertionError", "fail 1"]);
}

#[test]
fn make() {
    check("make", &["unit_100.c:1:29: error:", "unit_100.o] Error 1", "not remade because of errors"]);
}
