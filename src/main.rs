//! The `gaul` command.

mod cli;

#[global_allocator]
static ALLOCATOR: gaul::ExitingAllocator = gaul::ExitingAllocator;

fn main() -> std::process::ExitCode {
    cli::main()
}
