use crate::cli::{Exit, console};
use crate::local::sandbox;
use crate::project::manifest::{ADOPTED_FORMAT, APP_FORMAT, PROJECT_FORMAT};
use crate::report::page::Page;

/// Print the JSON Schema of a file, for an editor
#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "app")]
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    /// flinkform.yaml
    #[value(alias = "flinkform")]
    Project,
    /// app.yaml
    App,
    /// adopted.yaml
    Adopted,
    /// sandbox.yaml
    Sandbox,
    /// topic-schemas/ENVIRONMENT.yaml
    Topics,
    /// NAME.topic.yaml
    Topic,
    /// NAME.test.yaml
    Test,
}

pub fn run(args: &Args) -> Exit {
    let schema = match args.file {
        File::Project => PROJECT_FORMAT.schema(),
        File::App => APP_FORMAT.schema(),
        File::Adopted => ADOPTED_FORMAT.schema(),
        File::Topics => crate::project::pulled::FORMAT.schema(),
        File::Topic => crate::project::topics::manifest::TOPIC_FORMAT.schema(),
        File::Test => crate::local::flink::case::FORMAT.schema(),
        File::Sandbox => sandbox::config::FORMAT.schema(),
    };
    console::out(&Page::escaped(format!("{schema:#}\n")));
    Exit::Done
}
