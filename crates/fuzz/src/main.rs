//! Runs the target that `FUZZ_TARGET` names under libFuzzer, which takes the arguments. See `scripts/fuzz`.
//!
//! Without that variable it lists the targets. The seeds are written to the folder `FUZZ_CORPUS`, if that is set.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use stockade_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = std::env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(0);
    };
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        eprintln!("There is no target named {name}.");
        std::process::exit(2);
    })
});

fn write_seeds() {
    let seeds = (TARGET.seeds)();
    let Some(corpus) = std::env::var_os("FUZZ_CORPUS") else { return };
    for (index, seed) in seeds.iter().enumerate() {
        std::fs::write(Path::new(&corpus).join(format!("seed-{index}")), seed)
            .expect("the corpus is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.check)(input));
