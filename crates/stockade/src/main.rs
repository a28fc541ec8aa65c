mod cli;

fn main() -> std::process::ExitCode {
    stockade::init();
    cli::main()
}
