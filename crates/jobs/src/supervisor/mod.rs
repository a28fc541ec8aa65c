//! The process that owns one job at a time: its sandbox, pipes, deadline, output and record.

mod audit;
mod backoff;
mod build;
mod calls;
mod clients;
mod deletion;
mod denials;
mod flood;
mod input;
mod keeper_link;
mod lifecycle;
mod limits;
mod other_tables;
mod outcome;
mod output;
mod registration;
mod requests;
mod running;
mod setting;
mod shell;
mod start;
mod strays;
mod terminal;
mod withheld;

pub(crate) use calls::main;
pub(crate) use setting::{Purpose, Setting};
