//! Asks the person at our terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};

use rustix::termios::{self, QueueSelector};
use stockade_toolbox::{Answer, Approver, Question, describe};

pub fn approver() -> Approver {
    Approver::new("terminal", ask)
}

fn ask(question: &Question) -> Option<Answer> {
    let choices = if question.rule.is_ok() { "[y]es, [a]lways, [N]o" } else { "[y]es, [N]o" };
    Some(match &*reply_to(&format!("{}\nRun it? {choices}: ", describe(&question.approval)))? {
        "y" | "yes" => Answer::Approve,
        "a" | "always" => Answer::ApproveAlways,
        _ => Answer::Deny(String::new()),
    })
}

/// With nobody to ask, the answer is no.
pub fn confirm(question: &str) -> bool {
    matches!(reply_to(question).as_deref(), Some("y" | "yes"))
}

/// In lower case. `None` with no terminal, in its background, or at the end of input.
fn reply_to(question: &str) -> Option<String> {
    // A program that captures our output may share a terminal with a person who is not looking.
    let is_watched = std::io::stdin().is_terminal() || std::io::stderr().is_terminal();
    let mut terminal = File::options().read(true).write(true).open("/dev/tty").ok().filter(|_| is_watched)?;
    termios::tcgetpgrp(&terminal).ok().filter(|&group| group == rustix::process::getpgrp())?;
    // What was typed before the question was shown is no answer to it.
    termios::tcflush(&terminal, QueueSelector::IFlush).ok()?;
    write!(terminal, "{question}").ok()?;
    let mut line = String::new();
    BufReader::new(&terminal).read_line(&mut line).ok().filter(|&length| length > 0)?;
    Some(line.trim().to_lowercase())
}
