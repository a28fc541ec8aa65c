//! The images that someone other than the host may choose.

use stockade_api::{ErrorCode, Refusal};
use stockade_image::{ImagePattern, Reference};

use crate::host::Toolbox;

/// The configuration's own image is allowed too. `host` is what refuses, such as "this server".
pub fn check_image_allowed(
    allowed: &[ImagePattern],
    toolbox: &Toolbox,
    wanted: &str,
    host: &str,
) -> Result<(), Refusal> {
    let whole = wanted.parse::<Reference>()?.to_string();
    let configured = toolbox.config()?.image.and_then(|image| image.parse::<ImagePattern>().ok());
    let all: Vec<&ImagePattern> = allowed.iter().chain(&configured).collect();
    if all.iter().any(|pattern| pattern.takes(&whole)) {
        return Ok(());
    }
    let all = Vec::from_iter(all.iter().map(ToString::to_string)).join(", ");
    let message = format!(
        "No session was made: {host} does not allow the image {whole:.200}. It allows {:.1000}. Whoever runs it can add one with --allow-image.",
        if all.is_empty() { "none" } else { &all }
    );
    Err(Refusal::new(ErrorCode::NotPermitted, message))
}
