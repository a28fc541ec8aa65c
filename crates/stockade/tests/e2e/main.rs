//! Drives the real binary on the real kernel. `scripts/test` runs this as root and as an ordinary user.

mod bad_input;
mod cli;
mod commands;
mod config;
mod contexts;
mod jobs;
mod library;
mod limits;
mod mcp;
mod output;
mod people;
mod rendering;
mod sandbox;
mod state;
mod support;
mod terminals;
mod waiting;
