//! Layouts and archives, and the verbs on the store.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use stockade_image::Images;
use stockade_journal::Dir;
use stockade_sandbox::Users;

use super::built::{Built, blob_path, digest, gzip, lone_header, tar};
use super::*;
use crate::support::{Text, assert_contains, assert_fields, assert_refused, await_found};

#[test]
fn the_verbs_need_no_workspace_and_speak_to_a_person() {
    let scratch = Scratch::new();
    let built = Built::of(&[&["a=1"]]);
    built.layout(&scratch, "one");
    let said = scratch.shell(
        r#"cd; for verb in ls "pull oci:../outside/one" ls "export oci:../outside/one out" "rm oci:../outside/one"
        do "$STOCKADE" image $verb || exit; done"#,
    );
    let id = &built.id()[7..19];
    for part in
        ["No images.", &format!("({id}, 1 layer,"), &format!("\n{id} "), "home/out:latest", "Removed oci:/"]
    {
        assert_contains(&said, part);
    }
    assert!(!scratch.state().join("workspaces").exists());
}

#[test]
fn images_share_layers_and_the_last_name_takes_them_along() {
    let scratch = Scratch::new();
    let builts = ["b=2", "b=3"].map(|top| Built::of(&[&["a=1"], &[top]]));
    let [one, two] = [0, 1].map(|number| builts[number].layout(&scratch, &number.to_string()));
    assert_fields(&pull(&scratch, &one), json!({"reference": one, "id": builts[0].id(), "layers": 2}));
    fs::remove_file(scratch.path(&blob_path("1", &digest(&builts[1].layers[0])))).unwrap();
    pull(&scratch, &two);
    assert_eq!(stored(&scratch, "layers").len(), 3);

    let removal = image(&scratch, &["rm", &one]);
    assert!(removal["removed"] == json!([one]) && removal["bytes"].as_u64() > Some(0), "{removal}");
    assert_eq!(["a", "b"].map(|name| content(&root(&scratch, &two), name).unwrap()), ["1", "3"]);
    assert_refused(&image(&scratch, &["rm", &one]), "not_found", "stockade image ls");
    assert_eq!(image(&scratch, &["rm", &builts[1].id()[7..19]])["removed"], json!([two]));
    assert_no_image(&scratch);
    assert!(stored(&scratch, "blobs").is_empty());
}

#[test]
fn a_stored_image_needs_no_process_and_no_source_until_its_file_changes() {
    let scratch = Scratch::new();
    let (reference, users) = (Built::of(&[&["a=1"]]).layout(&scratch, "one"), Users::available());
    let index = scratch.path("outside/one/index.json");
    let is_settled =
        || stockade_disk::is_settled(stockade_disk::times(&rustix::fs::stat(&index).unwrap())[1]);
    await_found("the clock's next tick", || is_settled().then_some(()));
    let first = provide(&scratch, &reference, users);
    assert_eq!(first.environment, ["PATH=/bin"]);
    assert_eq!(first.working_folder.as_deref(), Some(Path::new("/srv")));

    fs::remove_dir_all(scratch.path("outside/one/blobs")).unwrap();
    let idle = Images::open(&Dir::existing(scratch.state()).unwrap(), &scratch.path("no-program")).unwrap();
    let again = idle.provide(&reference.parse().unwrap(), users, &[], &|_| panic!("it was pulled"));
    assert_eq!(again.unwrap().0, first);
    assert_eq!(idle.id_of(&reference.parse().unwrap()), Some(first.id));

    Built::of(&[&["a=2"]]).layout(&scratch, "one");
    assert_eq!(content(&root(&scratch, &reference), "a").unwrap(), "2");
    fs::remove_dir_all(scratch.path("outside/one")).unwrap();
    let layer = &provide(&scratch, &reference, Users::ONLY_ROOT).layers[0];
    assert_eq!(fs::read(scratch.state().join(layer).join("a")).unwrap(), b"2");
    assert_refused(&image(&scratch, &["pull", &reference]), "not_found", "one/index.json");
}

#[test]
fn an_export_is_exact_and_spares_other_files_and_tags() {
    let scratch = Scratch::new();
    let built = Built::of(&[&["a=1"], &["b=2"]]);
    let reference = built.layout(&scratch, "one");
    pull(&scratch, &reference);
    assert_refused(&image(&scratch, &["export", &reference, "."]), "invalid_argument", "is no OCI layout");
    assert_refused(&image(&scratch, &["export", "absent", "new"]), "not_found", "no image is stored");
    assert!(!scratch.path("workspace/new").exists());

    let other = Built::of(&[&["c=3"]]).layout(&scratch, "two");
    scratch.write("outside/two/oci-layout", "{}");
    let exported = [(); 2].map(|()| image(&scratch, &["export", &reference, "../outside/two"]));
    for (digest, blob) in built.blobs() {
        assert_eq!(fs::read(scratch.path(&blob_path("two", &digest))).unwrap(), blob);
    }
    assert_eq!(pull(&scratch, &(&exported[1]["layout"]).text())["id"], built.id());
    assert_eq!(pull(&scratch, &other)["layers"], 1);
    assert_refused(
        &image(&scratch, &["pull", "oci:../outside/two"]),
        "invalid_argument",
        "one of latest, v1",
    );
    assert_refused(&image(&scratch, &["pull", "oci:../outside/two:v2"]), "not_found", "It has latest, v1");
}

#[test]
fn a_docker_archive_may_link_its_layers_compress_them_and_hold_several_images() {
    let scratch = Scratch::new();
    let built = Built::of(&[&["a=1"], &["a=2", "b=2"], &["a=1"]]);
    let saved =
        |name| json!({"Config": "c.json", "RepoTags": [name], "Layers": ["1/l.tar", "2.tgz", "3/l.tar"]});
    scratch.write("outside/saved/manifest.json", json!([saved("app:1"), saved("app:2")]).to_string());
    scratch.write("outside/saved/c.json", built.config.to_string());
    scratch.write("outside/saved/1/l.tar", tar(&["a=1"]));
    scratch.write("outside/saved/2.tgz", &built.layers[1]);
    scratch.shell("cd ../outside/saved; mkdir 3; ln -s ../1/l.tar 3; tar -cf ../../workspace/app.tar .");

    assert_refused(&image(&scratch, &["pull", "docker-archive:app.tar"]), "invalid_argument", "app:1, app:2");
    let reference = (&pull(&scratch, "docker-archive:app.tar:docker.io/library/app:2")["reference"]).text();
    assert_eq!(["a", "b"].map(|name| content(&root(&scratch, &reference), name).unwrap()), ["1", "2"]);
    assert_refused(
        &image(&scratch, &["pull", "oci-archive:app.tar"]),
        "not_found",
        "does not hold index.json",
    );
    scratch.shell("truncate -s 700 app.tar; mkfifo fifo");
    assert_refused(&image(&scratch, &["pull", "docker-archive:app.tar"]), "invalid_image", "cut short");
    assert_refused(
        &image(&scratch, &["pull", "docker-archive:fifo"]),
        "invalid_argument",
        "not a regular file",
    );
}

#[test]
fn every_digest_and_size_is_checked() {
    let scratch = Scratch::new();
    let built = Built::of(&[&["a=1"], &["b=2"]]);
    for (digest, blob) in built.blobs() {
        let flipped = [&blob[..blob.len() - 1], &[!blob[blob.len() - 1]]].concat();
        for (damaged, cause) in
            [(flipped, "its digest is"), (blob[1..].into(), "size is"), (blob.repeat(2), "is over")]
        {
            let reference = built.layout(&scratch, "one");
            scratch.write(&blob_path("one", &digest), damaged);
            let refusal = image(&scratch, &["pull", &reference]);
            assert_refused(&refusal, "invalid_image", cause);
            assert_contains(&refusal["error"]["message"], &digest);
            assert_no_image(&scratch);
            images(&scratch).collect_garbage().unwrap();
        }
    }
}

#[test]
fn a_layer_must_be_the_one_that_the_configuration_names_even_if_that_is_stored() {
    let scratch = Scratch::new();
    let honest = Built::of(&[&["a=1"]]);
    let layer = &honest.layers[0];
    for is_stored in [false, true] {
        for (blob, cause) in
            [(gzip(&tar(&["a=2"])), "diff id"), (layer[..layer.len() - 9].into(), "compressed data")]
        {
            let reference = Built { layers: vec![blob], ..honest.clone() }.layout(&scratch, "false");
            assert_refused(&image(&scratch, &["pull", &reference]), "invalid_image", cause);
            assert_eq!(
                ["names", "layers"].map(|folder| stored(&scratch, folder).len()),
                [usize::from(is_stored); 2]
            );
        }
        pull(&scratch, &honest.layout(&scratch, "honest"));
    }
    pull(&scratch, &Built { layers: vec![tar(&["a=1"])], ..honest }.layout(&scratch, "plain"));
    assert_eq!(stored(&scratch, "layers").len(), 1);
}

#[test]
fn a_stored_blob_that_has_decayed_is_not_exported_and_the_next_pull_mends_it() {
    let scratch = Scratch::new();
    let built = Built::of(&[&["a=1"]]);
    let reference = built.layout(&scratch, "one");
    pull(&scratch, &reference);
    let blob = scratch.state().join("images/blobs").join(&digest(&built.layers[0])[7..]);
    fs::write(blob, vec![0; built.layers[0].len()]).unwrap();
    assert_refused(&image(&scratch, &["export", &reference, "out"]), "invalid_image", "had changed");
    assert!(!scratch.path("workspace/out/index.json").exists());
    pull(&scratch, &reference);
    assert_eq!(image(&scratch, &["export", &reference, "out"])["id"], built.id());
}

#[test]
fn a_full_disk_leaves_nothing_that_looks_complete() {
    // The second is only a header, so that nothing but a look ahead can find it too large.
    for large in [tar(&[&format!("large={}", "0".repeat(2 << 20))]), lone_header(b'0', 1 << 30)] {
        let scratch = Scratch::new();
        let reference = Built::of_tars(vec![tar(&["a=1"]), large]).layout(&scratch, "one");
        let script = format!(
            r#"mkdir ../state; mount -t tmpfs -o size=1m,mode=700 none ../state
            "$STOCKADE" --json image pull {reference}; cd ../state/images; echo */ drafts/* >&2"#
        );
        let output = scratch.command("unshare").args(["-Urm", "bash", "-c", &script]).output().unwrap();
        let refusal: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_refused(&refusal, "state_unavailable", "disk is full");
        assert!(output.stderr.ends_with(b"blobs/ drafts/ drafts/*\n"), "{output:?}");
    }
}
