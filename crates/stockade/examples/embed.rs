//! Runs a command, then talks to a background job, in the current project.
//!
//! `cargo run --example embed`

use stockade::{ExecCommand, Refusal, Stockade, WriteStdin};

fn main() -> Result<(), Refusal> {
    stockade::init();
    let stockade = Stockade::builder().session("example").build()?;

    let confined =
        stockade.exec_command(ExecCommand::script("test -w /usr || echo the host is read-only"))?;
    println!("{}", confined.text);

    let mut sort = ExecCommand::argv(["sort"]);
    sort.background = true;
    if let Some(job_id) = stockade.exec_command(sort)?.job_id {
        let mut input = WriteStdin::new(job_id);
        input.chars = "pear\napple\n".into();
        input.eof = true;
        println!("{}", stockade.write_stdin(input)?.text);
    }
    Ok(())
}
