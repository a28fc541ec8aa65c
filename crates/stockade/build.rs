//! Says in one sentence what would otherwise be pages of errors about system calls.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        println!(
            "cargo::error=Stockade runs only on Linux and WSL2, because its sandbox is made of Linux kernel features."
        );
    }
}
