use std::path::PathBuf;

use serde::Deserialize;
use stockade_blobs::Hash;
use stockade_policy::Refusal;

use crate::files::Intent;
use crate::{CallControl, ToolResult, Toolbox};

/// The arguments of `write_file`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WriteFile {
    path: PathBuf,
    content: String,
    /// Refuse unless the file still has this [`ToolResult::hash`].
    pub expected_hash: Option<String>,
}

impl WriteFile {
    /// Makes or replaces a file, and makes its folders.
    pub fn new(path: impl Into<PathBuf>, content: impl Into<String>) -> Self {
        Self { path: path.into(), content: content.into(), expected_hash: None }
    }
}

impl Toolbox {
    pub fn write_file(&self, write: WriteFile, control: Option<&CallControl>) -> Result<ToolResult, Refusal> {
        let intent = Intent {
            cause: format!("write_file {}", write.path.display()),
            details: &[("content", &write.content)],
            control,
        };
        self.with_files(|files| {
            files.draft(intent, |draft, result| {
                let path = draft.target(&write.path)?;
                write.expected_hash.iter().try_for_each(|expected| draft.check_hash(&path, expected))?;
                let before = draft.exists(&path).then(|| draft.read(&path)).transpose()?.unwrap_or_default();
                let headline = format!("Wrote {}, {} bytes", files.view.show(&path), write.content.len());
                result.hash = Some(Hash::of(write.content.as_bytes()).to_string());
                draft.write(path, write.content.clone().into(), None, &before).map(|()| headline)
            })
        })
    }
}
