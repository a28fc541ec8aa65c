//! Drives the real binary on the real kernel. `scripts/test` runs this as root and as an ordinary user.

mod bad_input;
mod cli;
mod commands;
mod config;
mod jobs;
mod library;
mod mcp;
mod output;
mod sandbox;
mod state;
mod support;
