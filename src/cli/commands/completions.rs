use clap::CommandFactory;

use crate::cli::{Cli, Exit, console};
use crate::report::page::Page;

/// Print the completions for a shell
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  flinkform completions bash > ~/.local/share/bash-completion/completions/flinkform"
)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "flinkform", &mut script);
    console::out(&Page::escaped(String::from_utf8_lossy(&script).into_owned()));
    Exit::Done
}
