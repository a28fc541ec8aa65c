//! Completions and man pages, both made from the definition of the command line.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::arguments::Cli;

pub fn completions(shell: Shell) -> anyhow::Result<u8> {
    // The generator panics if its writer fails, as a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "stockade", &mut script);
    Ok(io::stdout().write_all(&script).map(|()| 0)?)
}

pub fn man(folder: Option<PathBuf>) -> anyhow::Result<u8> {
    match folder {
        None => {
            clap_mangen::Man::new(Cli::command().disable_help_subcommand(true)).render(&mut io::stdout())?
        }
        Some(folder) => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .with_context(|| format!("Cannot write the pages to {}", folder.display()))?,
    }
    Ok(0)
}
