//! The `remand` command.

fn main() -> std::process::ExitCode {
    remand_cli::main(std::env::args_os()).into()
}
