//! The `remand` command.

/// The system's allocator costs the gateway a seventh of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    remand_cli::main(std::env::args_os()).into()
}
