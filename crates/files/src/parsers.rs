//! What reads outside input, for the fuzzer.

use stockade_api::Refusal;

use crate::{Label, TextFile};

/// A file with these bytes.
pub fn text_file(bytes: &[u8], label: Option<Label>) -> TextFile {
    TextFile::new("f".into(), bytes.into(), label)
}

/// Its bytes once its text has become `new`.
pub fn edited(file: &TextFile, new: Vec<u8>) -> Result<Vec<u8>, Refusal> {
    file.edited(new)
}
