fn main() -> std::process::ExitCode {
    stockade::init();
    stockade::cli::main(None)
}
