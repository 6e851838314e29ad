fn main() -> std::process::ExitCode {
    natamux::cli::main()
}
