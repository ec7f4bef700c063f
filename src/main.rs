fn main() -> std::process::ExitCode {
    flinkform::run()
}
