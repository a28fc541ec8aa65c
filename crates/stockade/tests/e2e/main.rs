//! Drives the real binary on the real kernel. `scripts/test` runs this as root and as an ordinary user.

mod approvals;
mod bad_input;
mod caches;
mod cli;
mod commands;
mod config;
mod contexts;
mod denials;
mod git;
mod jobs;
mod landlock;
mod library;
mod limits;
mod mcp;
mod output;
mod people;
mod permissions;
mod rendering;
mod rules;
mod sandbox;
mod secrets;
mod state;
mod support;
mod terminals;
mod waiting;
