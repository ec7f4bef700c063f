//! The command line: its arguments, and the one place where failures become exit codes.

mod args;
mod commands;
mod console;
mod context;
mod files;
mod help;
mod progress;
mod publish;
mod pull_request;
mod reconcile;
mod signals;

use std::process::ExitCode;

use clap::Parser;

use self::commands::Command;
use self::context::Context;

/// Holds a script of about a thousand words. A larger one gets a stack of its own while `sql` works on it.
const STACK_BYTES: usize = 16 * 1024 * 1024;

/// Besides its stack, each thread reserves 64 MB of address space in glibc's allocator.
const MAX_THREADS: usize = 16;

/// Manage Axual's Flink SQL applications from Git.
#[derive(Parser)]
#[command(
    name = "flinkform",
    version,
    max_term_width = 110,
    help_template = help::template(),
    after_help = "\
Exit codes: 0 done; 1 an error or a blocked change; 2 changes pending (--detailed-exitcode); 3 waiting for a grant, a start time or an earlier environment.
Log in with AXUAL_CLIENT_ID and AXUAL_CLIENT_SECRET, or AXUAL_OIDC_TOKEN[_FILE], or AXUAL_AUTH_USERNAME and AXUAL_AUTH_PASSWORD."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Error = 1,
    ChangesPending = 2,
    Waiting = 3,
}

impl Exit {
    fn error_if(is_wrong: bool) -> Self {
        if is_wrong { Self::Error } else { Self::Done }
    }
}

/// Runs flinkform with the arguments of this process.
pub fn run() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            _ = usage.print();
            return ExitCode::from(Exit::error_if(usage.use_stderr()) as u8);
        }
    };
    console::choose_colour(cli.context.color);
    let is_rehearsal = cli.context.sandbox;
    let exit = execute(cli).unwrap_or_else(|error| {
        console::failure(error);
        Exit::Error
    });
    // A hint copied from a rehearsal must not reach the real platform.
    if is_rehearsal && exit == Exit::Error && !console::has_failed() {
        console::note("This was the sandbox, so add `--sandbox` to any command that you take from here.");
    }
    ExitCode::from(if console::has_failed() { Exit::Error } else { exit } as u8)
}

fn execute(Cli { command, context }: Cli) -> anyhow::Result<Exit> {
    let mut pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES);
    if std::env::var_os("RAYON_NUM_THREADS").is_none() {
        pool = pool.num_threads(std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS)));
    }
    pool.build_global()?;
    let main = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let exit = runtime.block_on(command.run(&context));
        runtime.shutdown_background();
        exit
    })?;
    main.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
