use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An image as a model is shown it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Image {
    /// Such as `image/png`. Scaling can change it.
    pub mime_type: String,
    /// In base64.
    pub data: String,
    /// In pixels, after any scaling.
    pub width: u32,
    /// In pixels, after any scaling.
    pub height: u32,
}

impl Image {
    #[doc(hidden)]
    pub fn new(mime_type: String, data: String, width: u32, height: u32) -> Self {
        Self { mime_type, data, width, height }
    }
}
