//! Writing an image as an OCI layout.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};
use stockade_api::{ImageExport, Refusal};
use stockade_blobs::Hashing;
use stockade_journal::found;

use crate::error::{Error, Result};
use crate::images::Images;
use crate::oci::{Descriptor, REF_NAME, media};
use crate::reference::Reference;
use crate::source::{INDEX_FILE, blob_name};
use crate::store::Draft;

const TAG: &str = "latest";
const MARKER_FILE: &str = "oci-layout";
const DRAFT_FILE: &str = ".stockade-draft";

impl Images {
    /// `folder` is new, empty, or a layout, whose other tags stay. Its index is written last.
    pub fn export(&self, reference: &Reference, folder: &Path) -> Result<ImageExport, Refusal> {
        let export = || {
            let hold = self.store.hold()?;
            let (naming, image) = self.named(reference)?;
            let draft = Draft::new(&self.store, &hold)?;
            draft.pin(&image, &hold)?;
            drop(hold);

            let folder = &std::path::absolute(folder).map_err(|error| Error::file(folder, error))?;
            let _alone = prepare(folder)?;
            let index = index_with(folder, &image.manifest)?;
            image.blobs().try_for_each(|blob| self.copy_blob(blob, folder))?;
            put(folder, INDEX_FILE, |file| file.write_all(index.to_string().as_bytes()))?;

            let mut export = ImageExport::default();
            (export.reference, export.id) = (naming.reference, image.id());
            export.layout = format!("oci:{}:{TAG}", folder.display());
            export.bytes = image.blobs().map(|blob| blob.size).sum();
            Ok(export)
        };
        export().map_err(|error: Error| error.refusal(format_args!("The image {reference} was not exported")))
    }

    fn copy_blob(&self, blob: &Descriptor, folder: &Path) -> Result<()> {
        let path = self.store.blob_path(blob.digest);
        let decayed = || Error::Corrupt(format!("{} was gone, or had changed", path.display()));
        let mut content = Hashing::new(found(File::open(&path))?.ok_or_else(decayed)?);
        put(folder, &blob_name(blob.digest), |file| {
            stockade_blobs::copy(&mut content, file)?;
            if content.so_far().0 == blob.digest.0 {
                return Ok(());
            }
            // The next pull fetches it.
            let _ = fs::remove_file(&path);
            Err(decayed().into())
        })
    }
}

/// Makes it a layout, and locks it against other exports.
fn prepare(folder: &Path) -> Result<File> {
    let failed = |error| Error::file(folder, error);
    fs::create_dir_all(folder).map_err(failed)?;
    let lock = File::open(folder).and_then(|lock| lock.lock().map(|()| lock)).map_err(failed)?;
    if !folder.join(MARKER_FILE).exists() {
        if fs::read_dir(folder).map_err(failed)?.flatten().any(|entry| entry.file_name() != DRAFT_FILE) {
            let folder = folder.display();
            return Err(Error::Invalid(format!(
                "{folder} has files, and is no OCI layout. Name a new folder"
            )));
        }
        put(folder, MARKER_FILE, |file| file.write_all(br#"{"imageLayoutVersion":"1.0.0"}"#))?;
    }
    fs::create_dir_all(folder.join("blobs/sha256")).map_err(failed)?;
    Ok(lock)
}

fn index_with(folder: &Path, manifest: &Descriptor) -> Result<Value> {
    let path = folder.join(INDEX_FILE);
    let mut index = match found(fs::read(&path)).map_err(|error| Error::file(&path, error))? {
        None => json!({"schemaVersion": 2, "mediaType": media::INDEX}),
        Some(json) => serde_json::from_slice(&json).ok().filter(Value::is_object).ok_or_else(|| {
            Error::Invalid(format!("{} is no index of images. Name a new folder", path.display()))
        })?,
    };
    let mut entries = index["manifests"].as_array().cloned().unwrap_or_default();
    entries.retain(|entry| entry["annotations"][REF_NAME] != TAG);
    let mut entry = json!(manifest);
    entry["annotations"] = json!({REF_NAME: TAG});
    entries.push(entry);
    index["manifests"] = entries.into();
    Ok(index)
}

/// The file appears whole or not at all.
fn put(folder: &Path, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let (draft, path) = (folder.join(DRAFT_FILE), folder.join(name));
    let put = || {
        found(fs::remove_file(&draft))?;
        let mut file = File::create_new(&draft)?;
        fill(&mut file)?;
        file.sync_data()?;
        fs::rename(&draft, &path)
    };
    put().map_err(|error| {
        let _ = fs::remove_file(&draft);
        error.downcast().unwrap_or_else(|error| Error::file(&path, error))
    })
}
