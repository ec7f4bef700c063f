use std::io::{self, BufReader};

use crate::cli::{Exit, STACK_BYTES};
use crate::editor::{self, Ending};

/// Run the language server for an editor, on standard input and output
#[derive(clap::Args)]
pub struct Args {
    /// Some editors add this; it changes nothing
    #[arg(long, hide = true)]
    stdio: bool,
}

pub fn run(_: &Args) -> anyhow::Result<Exit> {
    // One core stays free for the keystrokes.
    let threads = rayon::current_num_threads().saturating_sub(1).max(1);
    let surveyors = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build()?;
    let ending = editor::serve(BufReader::new(io::stdin()), io::stdout().lock(), &surveyors)?;
    Ok(Exit::error_if(ending == Ending::Abrupt))
}
