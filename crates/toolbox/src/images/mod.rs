//! OCI images.

mod allowed;
mod store;

pub use allowed::check_image_allowed;
pub use store::{export_image, list_images, pull_image, remove_image, stored_images};
