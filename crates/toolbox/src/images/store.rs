//! The verbs on stored images. They belong to the state folder, and need no workspace.

use std::path::Path;

use stockade_api::{ImageExport, ImageList, ImageRemoval, ImageSummary, Refusal};
use stockade_image::{Images, OnProgress};
use stockade_journal::{Dir, TOP_ENTRIES, unusable};
use stockade_sandbox::Users;

use crate::host::{Options, Toolbox};

/// Asks the source even if the image is stored, and unpacks it for the users that a new session would get.
pub fn pull_image(
    options: &Options,
    reference: &str,
    on_progress: OnProgress,
) -> Result<ImageSummary, Refusal> {
    let (reference, images) = (reference.parse()?, open(options)?);
    let environment: Vec<_> = std::env::vars_os().collect();
    let _hold = images.pull(&reference, Users::available(), &environment, on_progress)?;
    images.summary(&reference)
}

pub fn list_images(options: &Options) -> Result<ImageList, Refusal> {
    open(options)?.list()
}

/// The same, for a caller that has a workspace.
pub fn stored_images(toolbox: &Toolbox) -> Result<ImageList, Refusal> {
    toolbox.images(&toolbox.session()?)?.list()
}

pub fn remove_image(options: &Options, reference_or_id: &str) -> Result<ImageRemoval, Refusal> {
    open(options)?.remove(reference_or_id)
}

pub fn export_image(options: &Options, reference: &str, folder: &Path) -> Result<ImageExport, Refusal> {
    open(options)?.export(&reference.parse()?, folder)
}

fn open(options: &Options) -> Result<Images, Refusal> {
    let program = options.keeper_program.as_deref().unwrap_or("/proc/self/exe".as_ref());
    let state = Dir::root(&options.folders()?.state, TOP_ENTRIES).map_err(unusable)?;
    Images::open(&state, program)
}
