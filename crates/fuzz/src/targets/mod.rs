//! Each module has a `check` and its `seeds`.

use crate::Target;

mod accounts;
mod arguments;
mod config;
mod credential;
mod diff;
mod dns;
mod echo;
mod edit;
mod emulator;
mod encoding;
mod excerpt;
mod flow;
mod frames;
mod git_config;
mod git_index;
mod git_pack;
mod git_refs;
mod git_tree;
mod gpg_config;
mod grep;
mod ignore;
mod json;
mod layer;
mod login;
mod manifest;
mod mask;
mod merge;
mod page;
mod patch;
mod permission;
mod process;
mod proxy;
mod read;
mod reference;
mod render;
mod request;
mod schema;
mod server;
mod settings;
mod ssh_config;
mod strays;
mod stream;
mod tar_headers;
mod template;
mod transcript;
mod watch;

macro_rules! targets {
    ($($name:ident),*) => {
        &[$(Target { name: stringify!($name), check: $name::check, seeds: $name::seeds }),*]
    };
}

pub const TARGETS: &[Target] = targets![
    accounts,
    arguments,
    config,
    credential,
    diff,
    dns,
    echo,
    edit,
    emulator,
    encoding,
    excerpt,
    flow,
    frames,
    git_config,
    git_index,
    git_pack,
    git_refs,
    git_tree,
    gpg_config,
    grep,
    ignore,
    json,
    layer,
    login,
    manifest,
    mask,
    merge,
    page,
    patch,
    permission,
    process,
    proxy,
    read,
    reference,
    render,
    request,
    schema,
    server,
    settings,
    ssh_config,
    strays,
    stream,
    tar_headers,
    template,
    transcript,
    watch
];
