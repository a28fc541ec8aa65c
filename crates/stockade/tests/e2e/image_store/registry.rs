//! Pulling from a registry that asks for logins, redirects, fails and stalls.

use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::built::{Built, MANIFEST, descriptor, digest};
use super::mock_registry::{Registry, Reply, Request};
use super::*;
use crate::support::{Text, assert_contains, assert_refused, await_found};

/// `ada:open`
const BASIC: &str = "YWRhOm9wZW4=";

fn two_layers() -> Built {
    Built::of(&[&["a=1"], &["b=2"]])
}

fn challenge(request: &Request) -> Reply {
    let realm = format!("http://{}/token", request.header("host"));
    Reply::new(401, "").with("WWW-Authenticate", format!(r#"Bearer realm="{realm}",service="mock""#))
}

/// It gives a token for the requests that `may_pull`, and each token serves only for one kind of path.
fn with_tokens(may_pull: fn(&Request) -> bool) -> Registry {
    let issued = AtomicUsize::new(0);
    Registry::new(&two_layers(), move |request, sound| {
        let needed = if request.path.contains("/blobs/") { "Bearer 1" } else { "Bearer 0" };
        match request.path.starts_with("/token") {
            true if may_pull(request) => {
                let key = if request.body.is_empty() { "token" } else { "access_token" };
                Reply::new(200, json!({key: issued.fetch_add(1, Ordering::SeqCst).to_string()}).to_string())
            }
            true => Reply::new(401, r#"{"details": "wrong login"}"#),
            false if request.header("authorization") == needed => sound,
            false => challenge(request),
        }
    })
}

fn save_logins(scratch: &Scratch, config: Value) {
    scratch.write("home/.docker/config.json", config.to_string());
}

fn start_pull(scratch: &Scratch, registry: &Registry) -> Child {
    let mut pull = image_command(scratch, &["pull", &registry.reference()]);
    pull.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// The first request for its second layer never ends.
fn stalling() -> Registry {
    Registry::new(&two_layers(), |request, sound| match request.is_for(&two_layers().layers[1]) {
        true if request.repeats == 0 => Reply { cut: Some(9), stalls: true, ..sound },
        _ => sound,
    })
}

fn await_stall(scratch: &Scratch, registry: &Registry) {
    await_found("the second layer's download", || {
        registry.requests(|it| it.is_for(&two_layers().layers[1])).pop()
    });
    let has_first_layer = |draft: &PathBuf| draft.join("1/layer.json").exists();
    await_found("the first layer", || stored(scratch, "drafts").into_iter().find(has_first_layer));
}

#[test]
fn a_token_is_got_with_the_saved_login_and_again_when_it_expires() {
    let scratch = Scratch::new();
    let registry = with_tokens(|request| request.header("authorization") == format!("Basic {BASIC}"));
    let refusal = image(&scratch, &["pull", &registry.reference()]);
    assert_refused(&refusal, "not_permitted", "(wrong login). No login for it is saved.");
    assert_contains(&refusal["error"]["message"], &format!("docker login {}", registry.host));

    scratch.write(
        "home/.config/containers/auth.json",
        json!({"auths": {&registry.host: {"auth": BASIC}}}).to_string(),
    );
    assert_eq!(pull(&scratch, &registry.reference())["id"], two_layers().id());
    let asked = registry.requests(|request| request.header("authorization").starts_with("Basic"));
    let query = "/token?service=mock&scope=repository%3Aapp%3Apull&account=ada";
    assert_eq!(Vec::from_iter(asked.iter().map(|request| &request.path)), [query; 2]);
}

#[test]
fn an_identity_token_from_a_helper_is_traded_for_a_token() {
    let scratch = Scratch::new();
    let registry =
        with_tokens(|request| request.body.starts_with("grant_type=refresh_token&refresh_token=a%26b&"));
    save_logins(&scratch, json!({"credsStore": "mock"}));
    let pull_with = |script: &str| {
        scratch.write("outside/script", format!("#!/bin/sh\necho \"$1 $(cat) $PWD\" >>~/asked\n{script}"));
        // Written by another process, since a child of this one could hold it open for writing.
        scratch.shell("install -D ../outside/script ~/bin/docker-credential-mock");
        let mut command = image_command(&scratch, &["pull", &registry.reference()]);
        command.env("PATH", format!("{}:/usr/bin:/bin", scratch.path("home/bin").display()));
        result(command)
    };
    assert_refused(
        &pull_with("echo the vault is locked; exit 1"),
        "not_permitted",
        "failed: the vault is locked",
    );
    let none = pull_with("echo credentials not found in native keychain; exit 1");
    assert_refused(&none, "not_permitted", "(wrong login). No login");
    assert_eq!(pull_with(r#"echo '{"Username": "<token>", "Secret": "a&b"}'"#)["layers"], 2);
    assert_eq!(scratch.read("home/asked"), format!("get {} /\n", registry.host).repeat(3));
}

#[test]
fn a_missing_helper_does_not_stop_a_pull_that_needs_no_login() {
    let scratch = Scratch::new();
    save_logins(&scratch, json!({"credsStore": "absent"}));
    pull(&scratch, &with_tokens(|request| request.header("authorization").is_empty()).reference());
    let refusal = image(&scratch, &["pull", &with_tokens(|_| false).reference()]);
    assert_refused(&refusal, "not_permitted", "docker-credential-absent, which");
}

#[test]
fn a_redirect_to_another_origin_gets_no_login_even_if_it_asks() {
    let scratch = Scratch::new();
    let storage = Registry::new(&two_layers(), |request, sound| match request.repeats {
        0 if request.path.ends_with(&two_layers().id()) => challenge(request),
        _ => sound,
    });
    let elsewhere = storage.host.clone();
    let registry = Registry::new(&two_layers(), move |request, sound| match &request.path {
        _ if request.header("authorization") != format!("Basic {BASIC}") => {
            Reply::new(401, "").with("WWW-Authenticate", "Basic realm=mock")
        }
        path if path.starts_with("/v2/app/blobs/") => {
            Reply::new(302, "").with("Location", format!("/moved{path}"))
        }
        path if path.starts_with("/moved") => {
            Reply::new(307, "").with("Location", format!("http://{elsewhere}{path}"))
        }
        _ => sound,
    });
    save_logins(&scratch, json!({"auths": {&registry.host: {"auth": BASIC}}}));
    let refusal = image(&scratch, &["pull", &registry.reference()]);
    assert_refused(&refusal, "registry_unavailable", &format!("{} answered 401", storage.host));
    pull(&scratch, &registry.reference());
    assert_eq!(storage.requests(|request| request.header("authorization").is_empty()).len(), 4);
    assert_eq!(storage.requests(|_| true).len(), 4);
}

#[test]
fn failures_that_pass_are_retried_and_a_download_goes_on_where_it_broke() {
    let (scratch, built) = (Scratch::new(), two_layers());
    let [resumed, restarted] = [0, 1].map(|number| built.layers[number].clone());
    let registry = Registry::new(&built, move |request, sound| match request.repeats {
        0 if request.path.contains("/manifests/") => Reply::new(503, ""),
        1 if request.path.contains("/manifests/") => Reply::new(429, "").with("Retry-After", "0"),
        0 | 1 if request.is_for(&resumed) => Reply { cut: Some(10), ..sound },
        0 if request.is_for(&restarted) => Reply { cut: Some(10), ..sound },
        _ if request.is_for(&restarted) => Reply::new(200, restarted.clone()),
        _ => sound,
    });
    assert_eq!(content(&root(&scratch, &registry.reference()), "b").unwrap(), "2");
    let requests = registry.requests(|request| request.is_for(&built.layers[0]));
    assert_eq!(Vec::from_iter(requests.iter().map(|it| it.header("range"))), ["", "bytes=10-", "bytes=20-"]);
}

#[test]
fn a_registry_that_keeps_failing_is_given_up() {
    let (scratch, registry) = (Scratch::new(), Registry::new(&two_layers(), |_, _| Reply::new(502, "")));
    let output = scratch.run(&["image", "pull", &registry.reference()]);
    assert_contains(&output.stderr, "app:1: trying again, since");
    assert_contains(&output.stderr, "answered 502 Bad Gateway, in 5 attempts");
    assert_eq!(registry.requests(|request| request.path.contains("/manifests/")).len(), 5);
}

#[test]
fn failures_that_last_are_named_at_once() {
    let scratch = Scratch::new();
    let foreign = || {
        let mut entry = descriptor(MANIFEST, b"");
        entry["platform"] = json!({"os": "linux", "architecture": "mips"});
        json!({"schemaVersion": 2, "manifests": [entry]}).to_string()
    };
    type Spoil = Box<dyn Fn(Reply) -> Reply + Send + Sync>;
    let replace = |status, body: String| -> Spoil { Box::new(move |_| Reply::new(status, body.clone())) };
    let reverse =
        || -> Spoil { Box::new(|sound| Reply { body: sound.body.into_iter().rev().collect(), ..sound }) };
    let with = |status, name, value: &'static str| -> Spoil {
        Box::new(move |_| Reply::new(status, "").with(name, value))
    };
    let (top, layer) = ("/manifests/1".to_owned(), digest(&two_layers().layers[1]));
    let cases = [
        (&top, reverse(), "invalid_image", "is corrupt: its digest is"),
        (&layer, reverse(), "invalid_image", "is corrupt: its digest is"),
        (&layer, replace(404, String::new()), "registry_unavailable", "answered 404"),
        (&top, replace(200, foreign()), "unsupported", "for the platform linux/mips"),
        (&top, replace(200, r#"{"schemaVersion": 1}"#.into()), "unsupported", "schema version 1"),
        (&top, replace(200, " ".repeat(5 << 20)), "too_large", "manifest is over 4.0 MiB"),
        (&top, replace(200, "<html>".into()), "invalid_image", "manifest cannot be read"),
        (&top, with(429, "Retry-After", "3600"), "registry_unavailable", "try again in 3600 seconds"),
        (&top, with(302, "Location", "1"), "registry_unavailable", "redirects more than 10 times"),
    ];
    for (path, spoil, code, cause) in cases {
        let path = path.clone();
        let answer =
            move |request: &Request, sound| if request.path.ends_with(&path) { spoil(sound) } else { sound };
        let registry = Registry::new(&two_layers(), answer);
        assert_refused(&image(&scratch, &["pull", &registry.reference()]), code, cause);
        assert_no_image(&scratch);
    }

    let registry = Registry::new(&two_layers(), |request, _| match request.path.contains("sha256") {
        true => Reply::new(200, two_layers().manifest()),
        false => Reply::new(404, r#"{"errors": [{"message": "not \u001bhere"}]}"#),
    });
    assert_refused(&image(&scratch, &["pull", &registry.reference()]), "not_found", r"(not \u{1b}here)");
    let pinned = format!("{}/app@{}", registry.host, digest(b"another"));
    assert_refused(&image(&scratch, &["pull", &pinned]), "invalid_image", "its digest is");
}

#[test]
fn a_proxy_is_used_for_every_host_but_this_machine() {
    let scratch = Scratch::new();
    let proxy = Registry::new(&two_layers(), |_, _| Reply::new(403, ""));
    let through_proxy = |reference: &str| {
        let mut command = image_command(&scratch, &["pull", reference]);
        command.envs(["HTTPS_PROXY", "HTTP_PROXY"].map(|name| (name, format!("http://{}", proxy.host))));
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let local = Registry::new(&two_layers(), |_, sound| sound);
    assert!(through_proxy(&local.reference()).wait().unwrap().success());
    let mut remote = through_proxy("registry.test/app:1");
    let first = await_found("a tunnel", || proxy.requests(|_| true).into_iter().next());
    remote.kill().and_then(|()| remote.wait()).unwrap();
    assert_eq!(first.path, "registry.test:443");
}

#[test]
fn layers_come_at_once_and_two_pulls_of_one_image_both_succeed() {
    let (scratch, together) = (Scratch::new(), Barrier::new(4));
    let registry = Registry::new(&two_layers(), move |request, sound| {
        if two_layers().layers.iter().any(|layer| request.is_for(layer)) {
            together.wait();
        }
        sound
    });
    for mut pull in [(); 2].map(|()| start_pull(&scratch, &registry)) {
        assert!(pull.wait().unwrap().success());
    }
    assert_eq!(["names", "layers", "drafts"].map(|folder| stored(&scratch, folder).len()), [1, 2, 0]);
}

#[test]
fn a_stored_name_wins_over_the_network_until_it_is_pulled() {
    let scratch = Scratch::new();
    let newer = Built::of(&[&["a=1"], &["b=3"]]);
    let served = newer.clone();
    let registry = Registry::new(&newer, move |request, sound| match (&*request.path, request.repeats) {
        ("/v2/app/manifests/1", 0) => Reply::new(200, two_layers().manifest()),
        (path, _)
            if !served.blobs().keys().any(|digest| path.ends_with(digest)) && path.contains("/blobs/") =>
        {
            Reply::new(200, two_layers().blobs()[&path["/v2/app/blobs/".len()..]].clone())
        }
        _ => sound,
    });
    let top = || content(&root(&scratch, &registry.reference()), "b").unwrap();
    assert_eq!([top(), top()], ["2", "2"]);
    pull(&scratch, &registry.reference());
    assert_eq!(top(), "3");
    assert_eq!(registry.requests(|request| request.is_for(&newer.layers[0])).len(), 1);
    assert!(images(&scratch).collect_garbage().unwrap() > 0);
    assert_eq!(["manifests", "layers", "blobs"].map(|folder| stored(&scratch, folder).len()), [1, 2, 4]);
}

#[test]
fn a_killed_pull_leaves_no_image_and_the_next_one_clears_up_and_goes_on() {
    let (scratch, registry) = (Scratch::new(), stalling());
    let mut killed = start_pull(&scratch, &registry);
    await_stall(&scratch, &registry);
    // It neither waits for the pull, nor takes what that has so far.
    assert_eq!(images(&scratch).collect_garbage(), Ok(0));
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert_eq!(["names", "layers", "drafts"].map(|folder| stored(&scratch, folder).len()), [0, 0, 1]);

    pull(&scratch, &registry.reference());
    assert!(stored(&scratch, "drafts").is_empty());
    assert_eq!(registry.requests(|request| request.is_for(&two_layers().layers[0])).len(), 1);
}

#[test]
fn ctrl_c_ends_a_stalled_pull_which_clears_up() {
    let (scratch, registry) = (Scratch::new(), stalling());
    let mut pull = start_pull(&scratch, &registry);
    await_stall(&scratch, &registry);
    kill_process(Pid::from_child(&pull), Signal::INT).unwrap();
    assert_eq!(pull.wait().unwrap().code(), Some(130));
    assert_no_image(&scratch);
    assert!(images(&scratch).collect_garbage().unwrap() > 0);
    assert!(stored(&scratch, "blobs").is_empty());
}

#[test]
fn a_caller_sees_progress_and_can_cancel() {
    let (scratch, registry, last) = (Scratch::new(), stalling(), Mutex::new(String::new()));
    let on_progress = |line: &str| {
        *last.lock().unwrap() = line.into();
        !line.contains("1 of 2 layers unpacked")
    };
    let provided = images(&scratch).provide(
        &registry.reference().parse().unwrap(),
        Users::available(),
        &[],
        &on_progress,
    );
    assert_contains(&provided.unwrap_err().message, "it was canceled");
    assert!((&*last.lock().unwrap()).text().starts_with(&format!("Pulling {}: ", registry.reference())));
    assert_no_image(&scratch);
}
