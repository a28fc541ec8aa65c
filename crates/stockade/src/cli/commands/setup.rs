use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use stockade_api::{ErrorCode, Refusal, printable};
use stockade_clients::{Client, Report, Terminal};
use stockade_toolbox::{Config, Options, Permission, Reference, Toolbox};

use crate::cli::print::{print_json, print_line};

pub const SETUP_EXAMPLES: &str = "Examples:
  stockade setup claude                     # connect it, and turn off its own shell and file tools
  stockade setup codex --print              # only show what would change
  stockade setup codex --remove             # take those changes back
  stockade --mode read-only setup gemini    # the server gets this flag too";

#[derive(Debug, Args)]
pub struct Setup {
    /// The agent to connect
    #[arg(ignore_case = true, value_parser = clients(|_| true))]
    client: Client,
    /// Show what would change, and change nothing
    #[arg(long)]
    print: bool,
    /// Take back what `setup` changed
    #[arg(long)]
    remove: bool,
}

pub(super) fn clients(is_wanted: fn(Client) -> bool) -> impl TypedValueParser<Value = Client> {
    PossibleValuesParser::new(Client::ALL.into_iter().filter(|client| is_wanted(*client)).map(Client::name))
        .try_map(|name| {
            Client::ALL
                .into_iter()
                .find(|client| client.name().eq_ignore_ascii_case(&name))
                .ok_or("no such client")
        })
}

/// It works outside any workspace. In one, that workspace's `secret:` permissions count too.
pub fn setup(
    toolbox: Result<Toolbox, Refusal>,
    options: &Options,
    setup: Setup,
    json: bool,
) -> anyhow::Result<u8> {
    let Setup { client, print, remove } = setup;
    anyhow::ensure!(
        !options.no_workspace,
        "A client works in the project that it opens. Leave --no-workspace out."
    );
    anyhow::ensure!(
        remove || options.image.is_none() || options.session.is_some(),
        "A session that has worked on the host's files cannot have an image, and the default one soon has. Name another with --session."
    );
    let report = if remove {
        stockade_clients::disconnect(client, &terminal(options, &Config::default())?, !print)
    } else {
        let workspace = toolbox.as_ref().ok().map(|toolbox| toolbox.workspace().to_owned());
        let config = match toolbox {
            Err(_) if options.lacks_workspace() => options.config_without_workspace(),
            toolbox => toolbox?.config(),
        };
        stockade_clients::connect(client, &terminal(options, &config?)?, workspace.as_deref(), !print)
    };
    let report = report.map_err(|error| Refusal::new(ErrorCode::InvalidConfig, error.to_string()))?;
    let (title, is_same) = (client.title(), report.files.is_empty());
    let summary = match (is_same, remove, print) {
        (true, false, _) => format!("{title} is already set up. Nothing was changed."),
        (true, true, _) => format!("`setup` has nothing to take back from {title}."),
        (false, _, true) => "Nothing was changed. Without --print, these would be:".into(),
        (false, false, _) if !report.warnings.is_empty() => {
            format!("{title} is set up, but see the warnings below. Changed:")
        }
        (false, false, _) => format!("{title} is connected to Stockade, from its next start. Changed:"),
        (false, true, _) => format!("What `setup` changed for {title} is taken back, from its next start:"),
    };
    if json {
        let Report { files, not_turned_off, warnings, notes } = &report;
        let changed = !is_same && !print;
        let fields = json!({
            "client": client, "changed": changed, "files": files,
            "not_turned_off": not_turned_off, "warnings": warnings, "notes": notes,
        });
        return print_json(&fields).map(|()| 0);
    }
    let files = report.files.iter().map(|file| (file.path.display().to_string(), &file.changes));
    let others = [
        ("Not turned off:".into(), &report.not_turned_off),
        ("Notes:".into(), &report.notes),
        ("Warnings:".into(), &report.warnings),
    ];
    print_line(&summary)?;
    for (title, items) in files.chain(others).filter(|(_, items)| !items.is_empty()) {
        print_line(&format!("\n{}", printable(&title)))?;
        items.iter().try_for_each(|item| print_line(&format!("  - {}", printable(item))))?;
    }
    Ok(0)
}

pub(super) fn terminal(options: &Options, config: &Config) -> anyhow::Result<Terminal> {
    let folders = options.folders()?;
    let (home, config_home) = folders
        .home
        .zip(folders.config_home)
        .context("There is no home folder with clients' settings. Set HOME")?;
    let granted = config.allow.iter().chain(config.rules.iter().flat_map(|rule| &rule.permissions));
    let secrets = granted
        .filter(|permission| !config.deny.contains(permission))
        .filter_map(Permission::variable)
        .map(String::from);
    let file = options.config.as_ref().map(std::path::absolute).transpose()?;
    let file = file
        .map(|file| file.into_os_string().into_string().ok().context("--config is not UTF-8"))
        .transpose()?;
    // A client starts the server in another folder than this.
    let image = options.image.as_deref().map(str::parse::<Reference>).transpose()?;
    let single = [
        ("--config", file),
        ("--mode", options.mode.map(|mode| mode.to_string())),
        ("--session", options.session.clone()),
        ("--image", image.map(|image| image.to_string())),
    ];
    let flags = single
        .into_iter()
        .chain(options.allow.iter().map(|permission| ("--allow", Some(permission.clone()))));
    Ok(Terminal {
        home,
        config_home,
        state: folders.state,
        program: program()?,
        flags: flags.filter_map(|(flag, value)| Some((flag, value?))).collect(),
        secrets: secrets.collect(),
        variables: std::env::vars_os().collect(),
    })
}

/// A link on the `PATH` outlives an upgrade, where the file behind it may not.
fn program() -> anyhow::Result<PathBuf> {
    let own = std::env::current_exe().context("Stockade's own path is unknown")?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_own =
        |candidate: &Path| candidate.is_absolute() && candidate.canonicalize().is_ok_and(|real| real == own);
    let on_path = std::env::split_paths(&path)
        .map(|folder| folder.join("stockade"))
        .find(|candidate| is_own(candidate));
    Ok(on_path.unwrap_or(own))
}
