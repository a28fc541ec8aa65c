//! `stockade image`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytesize::ByteSize;
use clap::Subcommand;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};
use stockade_api::{ImageRemoval, ImageSession, ImageSummary, Refusal, name_some, printable};
use stockade_toolbox::{
    Options, PullListener, Toolbox, commit_image, export_image, list_images, pull_image, remove_image,
};

use crate::cli::exit;
use crate::cli::print::{print_json, print_line, warn};
use crate::cli::progress::pull_progress;

pub const IMAGE_EXAMPLES: &str = "Examples:
  stockade image pull debian:13
  stockade image pull oci:./layout:latest
  stockade --session deb image commit tools
  stockade image export tools ./tools       # then: podman run oci:./tools:latest";

#[derive(Debug, Subcommand)]
pub enum ImageCommand {
    /// Get an image, or its latest version, and unpack it
    Pull {
        /// A name in a registry, oci:DIR:TAG, oci-archive:FILE or docker-archive:FILE
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// List the stored images
    Ls,
    /// Remove an image. What a session uses stays until that is dropped
    Rm {
        /// Its name, or at least 12 digits of its id
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Save this session's root as an image
    Commit {
        name: String,
        /// Let the image hold the value of this variable, which a secret: permission has passed on; repeats
        #[arg(long, value_name = "VARIABLE")]
        not_secret: Vec<String>,
    },
    /// Write an image as an OCI layout, tagged latest
    Export {
        name: String,
        /// A new or empty folder, or a layout
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

pub fn image(
    toolbox: Result<Toolbox, Refusal>,
    options: &Options,
    command: ImageCommand,
    json: bool,
) -> anyhow::Result<u8> {
    match command {
        ImageCommand::Pull { reference } => pull(options, &reference, json),
        ImageCommand::Ls => {
            let list = list_images(options)?;
            show(&list, &listing(&list.images), json)
        }
        ImageCommand::Rm { reference } => {
            let removal = remove_image(options, &reference)?;
            show(&removal, &printable(&removal_in_words(&removal)), json)
        }
        ImageCommand::Commit { name, not_secret } => {
            let (image, notes) = commit_image(&toolbox?, &name, &not_secret)?;
            notes.iter().for_each(warn);
            show(&image, &format!("Committed {}", image_in_words(&image)), json)
        }
        ImageCommand::Export { name, folder } => {
            let export = export_image(options, &name, &folder)?;
            let text =
                format!("Exported {} as {} ({})", export.reference, export.layout, ByteSize(export.bytes));
            show(&export, &printable(&text), json)
        }
    }
}

fn pull(options: &Options, reference: &str, json: bool) -> anyhow::Result<u8> {
    // The first signal lets the pull clear up, and a second ends it at once.
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&is_interrupted))?;
        signal_hook::flag::register(signal, Arc::clone(&is_interrupted))?;
    }
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("{spinner} {msg}")?);
    let (PullListener(log), is_watched) = (pull_progress(), io::stderr().is_terminal());
    let pulled = pull_image(options, reference, &|line| {
        if is_watched {
            bar.set_message(line.to_owned());
            bar.tick();
        } else {
            log(line);
        }
        !is_interrupted.load(Ordering::SeqCst)
    });
    bar.finish_and_clear();
    match pulled {
        Err(refusal) if is_interrupted.load(Ordering::SeqCst) => {
            warn(refusal);
            Ok(exit::INTERRUPTED)
        }
        pulled => {
            let image = pulled?;
            let verb = if image.committed { "Kept the committed image" } else { "Pulled" };
            show(&image, &format!("{verb} {}", image_in_words(&image)), json)
        }
    }
}

fn show(result: &impl Serialize, text: &str, json: bool) -> anyhow::Result<u8> {
    if json { print_json(result) } else { print_line(text) }.map(|()| 0)
}

fn image_in_words(image: &ImageSummary) -> String {
    let layers = if image.layers == 1 { "1 layer".into() } else { format!("{} layers", image.layers) };
    printable(&format!("{} ({}, {layers}, {})", image.reference, short_id(image), ByteSize(image.bytes)))
}

fn short_id(image: &ImageSummary) -> String {
    format!("{:.12}", image.id.trim_start_matches("sha256:"))
}

fn listing(images: &[ImageSummary]) -> String {
    let line = |image: &ImageSummary| {
        let (id, size) = (short_id(image), ByteSize(image.bytes).to_string());
        let mut line = format!("{id}  {size:>10}  {}  {}", image.time, image.reference);
        if !image.sessions.is_empty() {
            line += &format!("  (used by {})", sessions_in_words(&image.sessions));
        }
        printable(&line)
    };
    match images {
        [] => "No images. `stockade image pull REF` gets one.".into(),
        _ => images.iter().map(line).collect::<Vec<_>>().join("\n"),
    }
}

fn removal_in_words(ImageRemoval { removed, bytes, sessions, .. }: &ImageRemoval) -> String {
    let text = format!("Removed {}, and freed {}.", removed.join(", "), ByteSize(*bytes));
    match &sessions[..] {
        [] => text,
        _ => format!(
            "{text} Its files stay until these sessions are dropped: {}.",
            sessions_in_words(sessions)
        ),
    }
}

fn sessions_in_words(sessions: &[ImageSession]) -> String {
    let describe = |session: &ImageSession| match &session.workspace {
        Some(workspace) => format!("{} in {workspace}", session.name),
        None => session.name.clone(),
    };
    name_some(&Vec::from_iter(sessions.iter().map(describe)))
}
