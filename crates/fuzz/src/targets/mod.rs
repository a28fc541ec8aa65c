//! Each module has a `check` and its `seeds`.

use crate::Target;

mod diff;
mod dns;
mod echo;
mod edit;
mod emulator;
mod excerpt;
mod frames;
mod grep;
mod json;
mod layer;
mod login;
mod mask;
mod page;
mod patch;
mod permission;
mod read;
mod reference;
mod render;
mod request;
mod watch;

macro_rules! targets {
    ($($name:ident),*) => {
        &[$(Target { name: stringify!($name), check: $name::check, seeds: $name::seeds }),*]
    };
}

pub const TARGETS: &[Target] = targets![
    diff, dns, echo, edit, emulator, excerpt, frames, grep, json, layer, login, mask, page, patch,
    permission, read, reference, render, request, watch
];
