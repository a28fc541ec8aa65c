//! OCI images.

mod store;

pub use store::{export_image, list_images, pull_image, remove_image};
