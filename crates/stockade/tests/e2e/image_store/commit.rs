//! Committing, with a session's record and upper layer made by hand.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{CWD, RenameFlags, XattrFlags};
use serde_json::json;
use stockade_api::{ErrorCode, ImageSummary, Refusal};
use stockade_disk::stack::{make_opaque, make_whiteout};
use stockade_image::{Commit, Fingerprint, OWNER};
use stockade_journal::image::RootId;
use stockade_journal::{Session, SessionImage};
use stockade_sandbox::MOUNT_POINT_MARK;

use super::built::Built;
use super::*;
use crate::support::{Text, assert_contains, assert_fields};

struct Made {
    scratch: Scratch,
    base: String,
    image: SessionImage,
    upper: PathBuf,
}

impl Made {
    fn new() -> Self {
        let scratch = Scratch::new();
        let files =
            ["etc/old=1", "etc/kept=1", "var/old=1", "srv/app/old=1", "srv/app/kept=1", "work -> srv"];
        let base = Built::of(&[&files]).layout(&scratch, "base");
        let (users, root) = (Users::ONLY_ROOT, RootId { family: 1, member: 1 });
        let image = SessionImage::new(provide(&scratch, &base, users), users, root, Vec::new());
        let session = Session::open(scratch.state(), &scratch.path("workspace"), &"tools".parse().unwrap());
        image.write(&session.unwrap().dir).unwrap();
        let upper = root.folder(scratch.state()).join("upper");
        fs::create_dir_all(&upper).unwrap();
        Self { scratch, base, image, upper }
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.upper.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).map(|()| path).unwrap()
    }

    fn commit(
        &self,
        workspace: Option<(PathBuf, Stack)>,
        secrets: &[Fingerprint],
    ) -> Result<ImageSummary, Refusal> {
        let commit = Commit { session: &self.image, workspace, secrets };
        images(&self.scratch).commit(&"localhost/saved".parse().unwrap(), commit)
    }

    /// The committed layer, as GNU tar lists it.
    fn listing(&self, options: &str) -> String {
        let layout = (&image(&self.scratch, &["export", "localhost/saved", "out"])["layout"]).text();
        assert_eq!(pull(&self.scratch, &layout)["layers"], 2);
        self.scratch.shell(&format!(
            "cd out/blobs/sha256; manifest=$(jq -r '.manifests[0].digest[7:]' ../../index.json)
            tar -t {options} -f $(jq -r '.layers[1].digest[7:]' $manifest)"
        ))
    }
}

fn mark(path: &Path, name: &str, value: &str) {
    rustix::fs::setxattr(path, name, value.as_bytes(), XattrFlags::empty()).unwrap();
}

#[test]
fn a_commit_has_the_sessions_changes_and_none_of_the_sandboxs() {
    let made = Made::new();
    let (scratch, upper) = (&made.scratch, &made.upper);
    let tool = made.write("bin/tool", "new");
    mark(&tool, OWNER, "33:70000");
    mark(&tool, "user.note", "kept");
    mark(&tool, "user.overlay.origin", "");
    fs::set_permissions(&tool, fs::Permissions::from_mode(0o4751)).unwrap();
    fs::hard_link(&tool, upper.join("bin/twin")).unwrap();
    symlink("tool", upper.join("bin/via")).unwrap();
    rustix::fs::mkfifoat(CWD, upper.join("fifo"), 0o600.into()).unwrap();
    UnixListener::bind(upper.join("s")).unwrap();
    mark(&made.write("etc/resolv.conf", ""), MOUNT_POINT_MARK, "");
    ["etc/old", "etc/never"].iter().for_each(|name| make_whiteout(&upper.join(name)).unwrap());
    make_opaque(made.write("var/new", "").parent().unwrap()).unwrap();
    made.write("home/ada/own", "");
    fs::create_dir_all(upper.join("mnt/host")).unwrap();
    ["home", "home/ada", "mnt", "mnt/host"]
        .iter()
        .for_each(|name| mark(&upper.join(name), MOUNT_POINT_MARK, ""));
    scratch.write("outside/changes/added", "2");
    make_whiteout(&scratch.path("outside/changes/old")).unwrap();

    let workspace = ("/work/app".into(), Stack(vec![scratch.path("outside/changes")]));
    let summary = made.commit(Some(workspace), &[]).unwrap();
    assert!(summary.committed && summary.reference == "localhost/saved:latest");
    let expected = "bin/ bin/tool bin/twin bin/via etc/ etc/.wh.old fifo home/ home/ada/ home/ada/own srv/ srv/app/ \
        srv/app/added srv/app/.wh.old var/ var/.wh..wh..opq var/new ";
    assert_eq!(made.listing("").replace('\n', " "), expected);
    let details = made.listing("-vv --xattrs --xattrs-include='*' --numeric-owner");
    for part in ["-rwsr-x--x* 33/70000", "bin/twin link to bin/tool", "bin/via -> tool", "user.note"] {
        assert_contains(&details, part);
    }
    assert!(!details.contains("user.overlay") && !details.contains("user.stockade"), "{details}");

    let root = root(scratch, "localhost/saved");
    let paths = ["etc/kept", "etc/old", "var/old", "srv/app/kept", "srv/app/old", "srv/app/added"];
    assert_eq!(paths.map(|path| content(&root, path).unwrap_or_default()), ["1", "", "", "1", "", "2"]);
    assert_fields(&pull(scratch, "localhost/saved"), json!({"id": summary.id, "committed": true}));
    let config: Value =
        serde_json::from_str(&scratch.read(&format!("workspace/out/blobs/sha256/{}", &summary.id[7..])))
            .unwrap();
    assert_eq!(
        (&config["config"]["Env"][0], config["history"].as_array().unwrap().len()),
        (&json!("PATH=/bin"), 2)
    );
    assert!(!config.to_string().contains(&*scratch.path("").to_string_lossy()));
}

#[test]
fn a_secret_anywhere_refuses_the_commit_and_is_not_repeated() {
    let (made, value) = (Made::new(), "tok_4f9a7c21e8");
    let secrets = [Fingerprint::of("UNUSED", b"something else"), Fingerprint::of("TOKEN", value.as_bytes())];
    made.write("large", format!("{}{value}", "x".repeat((256 << 10) - 5)));
    made.write(&format!("names/a-{value}/inner"), "");
    mark(&made.write("marked", ""), "user.note", value);
    symlink(value, made.upper.join("link")).unwrap();
    made.write("near-miss", &value[1..]);
    make_whiteout(&made.upper.join(format!("deleted-{value}"))).unwrap();
    let blobs = stored(&made.scratch, "blobs");

    let refusal = made.commit(None, &secrets).unwrap_err();
    assert_contains(
        &refusal.message,
        "the secret TOKEN is in /large, /link, /marked, /names/(a name). Remove",
    );
    assert!(refusal.code == ErrorCode::NotPermitted && !refusal.message.contains(value));
    assert_eq!((stored(&made.scratch, "blobs"), stored(&made.scratch, "drafts")), (blobs, Vec::new()));
    made.commit(None, &secrets[..1]).unwrap();
}

#[test]
fn files_that_change_meanwhile_give_a_sound_layer_with_nothing_from_outside() {
    let (made, is_done) = (Made::new(), AtomicBool::new(false));
    made.scratch.write("outside/host/file", "of the host");
    let secrets = [Fingerprint::of("HOST", b"of the host")];
    made.write("folder/file", "own");
    symlink(made.scratch.path("outside/host"), made.upper.join("link")).unwrap();
    let [folder, link] = ["folder", "link"].map(|name| made.upper.join(name));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for size in (0..50_000).step_by(997).cycle().take_while(|_| !is_done.load(Ordering::Relaxed)) {
                made.write("growing", vec![1; size]);
                fs::remove_file(made.write("brief", "")).unwrap();
                rustix::fs::renameat_with(CWD, &folder, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            }
        });
        // Each commit unpacks what it has packed.
        let outcome = (0..8).try_for_each(|_| made.commit(None, &secrets).map(drop));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    assert_contains(&made.listing(""), "growing");
}

#[test]
fn what_a_session_uses_outlives_its_name() {
    let made = Made::new();
    let users = json!([{"name": "tools", "workspace": made.scratch.path("workspace")}]);
    assert_eq!(image(&made.scratch, &["ls"])["images"][0]["sessions"], users);
    assert_fields(&image(&made.scratch, &["rm", &made.base]), json!({"bytes": 0, "sessions": users}));
    assert_eq!(content(&made.image.stack(made.scratch.state()), "etc/kept").unwrap(), "1");

    made.write("new", "");
    made.commit(None, &[]).unwrap();
    assert_eq!(made.listing(""), "new\n");
    fs::remove_dir_all(made.scratch.state().join("workspaces")).unwrap();
    image(&made.scratch, &["rm", &images(&made.scratch).list().unwrap().images[0].id]);
    assert_no_image(&made.scratch);
    assert!(stored(&made.scratch, "blobs").is_empty() && made.upper.join("new").exists());
}

#[test]
fn a_name_that_a_layer_cannot_hold_is_refused() {
    let made = Made::new();
    made.write("etc/.wh.kept", "");
    assert_contains(
        &made.commit(None, &[]).unwrap_err().message,
        "/etc/.wh.kept would be read as a deletion",
    );
    let commit = Commit { session: &made.image, workspace: None, secrets: &[] };
    let refusal = images(&made.scratch).commit(&made.base.parse().unwrap(), commit).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::InvalidArgument);
}
