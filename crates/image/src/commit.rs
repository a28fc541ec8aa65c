//! Making an image of a session's root.

use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::{Value, json};
use stockade_api::{ImageSummary, Refusal};
use stockade_disk::Stack;
use stockade_journal::SessionImage;

use crate::chores::have_done;
use crate::error::{Error, Result};
use crate::images::Images;
use crate::layer::Pack;
use crate::limits::{MAX_CONFIG_BYTES, MAX_LAYERS, check_bytes};
use crate::oci::{self, Descriptor, Manifest, media};
use crate::progress::Progress;
use crate::pull::Pull;
use crate::reference::{Name, Place, Reference, Version};
use crate::secrets::Fingerprint;
use crate::source::Description;
use crate::store::{Draft, Image, Layer, Naming, Origin};

#[derive(Debug)]
pub struct Commit<'a> {
    pub session: &'a SessionImage,
    /// An absolute path in the image, and more changes to what lies there.
    pub workspace: Option<(PathBuf, Stack)>,
    /// The commit is refused if a file holds one of these.
    pub secrets: &'a [Fingerprint],
}

impl Images {
    /// Stores the session's image with one more layer, which has the session's changes. It takes over the name.
    pub fn commit(&self, name: &Reference, commit: Commit) -> Result<ImageSummary, Refusal> {
        self.store_commit(name, commit)
            .map_err(|error| error.refusal(format_args!("The image {name} was not committed")))?;
        self.summary(name)
    }

    fn store_commit(&self, name: &Reference, Commit { session, workspace, secrets }: Commit) -> Result<()> {
        if !matches!(name.0, Place::Named(Name { version: Version::Tag(_), .. })) {
            let fix = "it takes a name such as tools or tools:2. `stockade image export` then writes it to a folder";
            return Err(Error::Invalid(fix.into()));
        }
        if !secrets.iter().all(Fingerprint::is_understood) {
            return Err(Error::State("the record of the session's secrets is from a newer Stockade".into()));
        }
        let (store, hold) = (&self.store, self.store.hold()?);
        let base = store.images()?.into_iter().find(|image| image.id() == session.image.id);
        let base = base.ok_or_else(|| {
            Error::NotFound(format!("the session's image is gone. Pull {} again", session.image.reference))
        })?;
        if base.layers.len() >= MAX_LAYERS {
            return Err(Error::TooLarge(format!("it would have more than {MAX_LAYERS} layers")));
        }
        let draft = Draft::new(store, &hold)?;
        draft.pin(&base, &hold)?;
        drop(hold);

        let pack = Pack {
            changes: session.changes(&store.state),
            base: Stack(session.image.layers.iter().map(|layer| store.state.join(layer)).collect()),
            graft: workspace,
            secrets: secrets.into(),
            into: draft.path("layer.tar.gz"),
        };
        let packed = have_done(session.users, &store.program, &pack)?;
        let blob = Descriptor::new(media::GZIP_LAYER, packed.digest, packed.size);
        let new = extended(&base, &store.read_blob(&base.config)?, Layer { blob, diff_id: packed.diff_id })?;
        draft.pin(&new.image, &store.hold()?)?;
        draft.keep_blob(&pack.into, packed.digest)?;
        // Unpacking it now proves it, and lets the first session start at once.
        let pull = Pull { draft: &draft, users: session.users, progress: &Progress::default() };
        pull.store(&new, None, &Naming::new(name.to_string(), &new.image, Origin::Commit))
    }
}

fn extended(base: &Image, config: &[u8], layer: Layer) -> Result<Description> {
    let mut config: serde_json::Map<String, Value> = oci::parse("the base's configuration", config)?;
    let layers = Vec::from_iter(base.layers.iter().cloned().chain([layer]));
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();

    // Tools pair the history's steps with the layers, so a base with too few gets blank ones.
    let mut history = config.get("history").and_then(Value::as_array).cloned().unwrap_or_default();
    let told = history.iter().filter(|step| step["empty_layer"] != true).count();
    history.extend((told..base.layers.len()).map(|_| json!({"created": now})));
    history.push(json!({"created": now, "created_by": "stockade image commit"}));
    let diff_ids = Vec::from_iter(layers.iter().map(|layer| layer.diff_id));
    config.insert("rootfs".into(), json!({"type": "layers", "diff_ids": diff_ids}));
    config.insert("history".into(), history.into());
    config.insert("created".into(), now.into());

    let config = Value::from(config).to_string().into_bytes();
    check_bytes("its configuration", config.len() as u64, MAX_CONFIG_BYTES)?;
    let layers = layers.into_iter().map(|layer| layer.blob).collect();
    let manifest = Manifest { config: Descriptor::of(media::CONFIG, &config), layers };
    let json = manifest.to_json();
    Description::new(manifest, json, config)
}
