//! The loop that takes the client's messages, and the surveys as they finish.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use gen_lsp_types::{
    CodeActionParams, CodeActionProvider, CompletionOptions, DefinitionProvider, DidChangeTextDocumentParams,
    DidCloseTextDocumentParams, DidOpenTextDocumentParams, HoverProvider, InitializeResult, ServerCapabilities,
    ServerInfo, TextDocumentContentChangeEvent, TextDocumentPositionParams, TextDocumentSync, TextDocumentSyncKind,
    Uri,
};
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use rayon::ThreadPool;
use serde_json::{Value, json};

use super::buffers::{Buffer, Buffers, project_of};
use super::cursor::Cursor;
use super::open_project::OpenProject;
use super::survey::Survey;
use super::{completion, definition, fixes, hover, wire};
use crate::project::saves;

/// A survey waits for a pause in the typing.
const PAUSE: Duration = Duration::from_millis(200);
/// A commit changes no file of the project, so it has to be looked for.
const HEAD_INTERVAL: Duration = Duration::from_secs(1);
/// The protocol's `MessageType.Error`.
const ERROR_MESSAGE: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    AfterShutdown,
    Abrupt,
}

enum Event {
    Received(Result<Message, String>),
    EndOfInput,
    Saved(PathBuf),
    /// With the count of edits that it has seen. `None` if it failed.
    Surveyed(PathBuf, Option<Box<Survey>>, u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Uninitialised,
    Serving,
    ShutDown,
}

struct Server<'a, Output> {
    output: Output,
    stage: Stage,
    /// By folder.
    projects: HashMap<PathBuf, Watched>,
    events: Sender<Event>,
    surveyors: &'a ThreadPool,
}

struct Watched {
    project: OpenProject,
    /// When its next survey may begin.
    survey_due: Option<Instant>,
    is_being_surveyed: bool,
    _watcher: Option<notify::RecommendedWatcher>,
}

/// The surveys run on `surveyors`, so that they never stand in the way of a keystroke.
pub fn serve(
    mut input: impl BufRead + Send + 'static,
    output: impl Write,
    surveyors: &ThreadPool,
) -> io::Result<Ending> {
    let (events, arrivals) = mpsc::channel();
    let of_input = events.clone();
    std::thread::spawn(move || {
        while let Ok(Some(message)) = wire::read(&mut input) {
            _ = of_input.send(Event::Received(message));
        }
        _ = of_input.send(Event::EndOfInput);
    });

    let mut server = Server { output, stage: Stage::Uninitialised, projects: HashMap::new(), events, surveyors };
    loop {
        let first = arrivals.recv_timeout(server.time_to_next_survey().unwrap_or(HEAD_INTERVAL));
        if matches!(first, Err(RecvTimeoutError::Timeout)) {
            server.look_for_commits();
        }
        // Of keystrokes that have piled up, only the last is checked.
        for event in first.into_iter().chain(arrivals.try_iter()) {
            if let Some(ending) = server.guarded(|server| server.take(event))?.flatten() {
                return Ok(ending);
            }
        }
        server.guarded(Server::publish)?;
        server.begin_surveys();
    }
}

impl<Output: Write> Server<'_, Output> {
    /// A fault of ours in one message costs only that message.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> io::Result<T>) -> io::Result<Option<T>> {
        match catch_unwind(AssertUnwindSafe(|| work(self))) {
            Ok(outcome) => outcome.map(Some),
            Err(_) => self.log("flinkform has failed on this text; please report that").map(|()| None),
        }
    }

    fn take(&mut self, event: Event) -> io::Result<Option<Ending>> {
        let ending = if self.stage == Stage::ShutDown { Ending::AfterShutdown } else { Ending::Abrupt };
        match event {
            Event::EndOfInput => return self.publish().map(|()| Some(ending)),
            Event::Received(Ok(Message::Notification(note))) if note.method == "exit" => return Ok(Some(ending)),
            Event::Received(Ok(Message::Notification(Notification { method, params }))) => {
                if self.stage == Stage::Serving && self.note(&method, params).is_err() {
                    self.log("a notification has parameters that are not valid")?;
                }
            }
            Event::Received(Ok(Message::Request(request))) => self.respond(request)?,
            Event::Received(Ok(Message::Response(_))) => {}
            Event::Received(Err(problem)) => self.log(&problem)?,
            Event::Saved(root) => self.survey_soon(&root),
            Event::Surveyed(root, survey, seen) => {
                if let Some(watched) = self.projects.get_mut(&root) {
                    watched.is_being_surveyed = false;
                    if let Some(survey) = survey {
                        watched.project.take_survey(*survey, seen);
                    }
                }
            }
        }
        Ok(None)
    }

    fn respond(&mut self, Request { id, method, params }: Request) -> io::Result<()> {
        // An answer is about the text as it is now, and comes after its findings.
        self.guarded(Self::publish)?;
        let answer = catch_unwind(AssertUnwindSafe(|| self.answer(&method, params)));
        let response = match answer.unwrap_or(Err((ErrorCode::InternalError, "flinkform has failed on this text"))) {
            Ok(result) => Response::new_ok(id, result),
            Err((code, message)) => Response::new_err(id, code as i32, message.to_owned()),
        };
        Message::from(response).write(&mut self.output)
    }

    fn answer(&mut self, method: &str, params: Value) -> Result<Value, (ErrorCode, &'static str)> {
        let answer = match (self.stage, method) {
            (Stage::Uninitialised, "initialize") => {
                self.stage = Stage::Serving;
                Ok(json!(capabilities()))
            }
            (Stage::Uninitialised, _) => return Err((ErrorCode::ServerNotInitialized, "send `initialize` first")),
            (Stage::ShutDown, _) => return Err((ErrorCode::InvalidRequest, "the server has shut down")),
            (Stage::Serving, "shutdown") => {
                self.stage = Stage::ShutDown;
                Ok(Value::Null)
            }
            (Stage::Serving, "textDocument/hover") => {
                self.at_cursor(params, |at, buffers| json!(hover::at(at, buffers)))
            }
            (Stage::Serving, "textDocument/definition") => {
                self.at_cursor(params, |at, buffers| json!(definition::at(at, buffers)))
            }
            (Stage::Serving, "textDocument/completion") => {
                self.at_cursor(params, |at, buffers| json!(completion::at(at, buffers)))
            }
            (Stage::Serving, "textDocument/codeAction") => {
                serde_json::from_value(params).map(|params: CodeActionParams| {
                    let open = self.open_file(&params.text_document.uri);
                    json!(open.map(|(project, path)| fixes::within(project, &path, params.range)))
                })
            }
            (Stage::Serving, _) => return Err((ErrorCode::MethodNotFound, "flinkform has no such method")),
        };
        answer.map_err(|_| (ErrorCode::InvalidParams, "the parameters are not valid"))
    }

    fn at_cursor(&self, params: Value, answer: impl FnOnce(&Cursor, &Buffers) -> Value) -> serde_json::Result<Value> {
        let TextDocumentPositionParams { text_document, position } = serde_json::from_value(params)?;
        let Some((project, path)) = self.open_file(&text_document.uri) else { return Ok(Value::Null) };
        Ok(project.cursor(&path, position).map_or(Value::Null, |cursor| answer(&cursor, &project.buffers)))
    }

    fn open_file(&self, uri: &Uri) -> Option<(&OpenProject, String)> {
        let (root, path) = project_of(uri)?;
        Some((&self.projects.get(&root)?.project, path))
    }

    fn note(&mut self, method: &str, params: Value) -> serde_json::Result<()> {
        match method {
            "textDocument/didOpen" => {
                let DidOpenTextDocumentParams { text_document: opened } = serde_json::from_value(params)?;
                self.edit(&opened.uri, Some((opened.version, opened.text)));
            }
            "textDocument/didChange" => {
                let DidChangeTextDocumentParams { text_document, mut content_changes } =
                    serde_json::from_value(params)?;
                // The capabilities ask for the whole text.
                if let Some(TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument(whole)) =
                    content_changes.pop()
                {
                    self.edit(&text_document.text_document_identifier.uri, Some((text_document.version, whole.text)));
                }
            }
            "textDocument/didClose" => {
                let DidCloseTextDocumentParams { text_document } = serde_json::from_value(params)?;
                self.edit(&text_document.uri, None);
            }
            _ => {}
        }
        Ok(())
    }

    /// Without a version and a text, the file is closed. One that is in no project is left alone.
    fn edit(&mut self, uri: &Uri, content: Option<(i32, String)>) {
        let Some((root, path)) = project_of(uri) else { return };
        let is_new = !self.projects.contains_key(&root);
        let watched = self.projects.entry(root.clone()).or_insert_with(|| {
            let (events, saved) = (self.events.clone(), root.clone());
            // Without a watcher, what changes on disk shows at the next keystroke.
            let _watcher = saves::watch(&root, move || _ = events.send(Event::Saved(saved.clone()))).ok();
            Watched { project: OpenProject::new(root.clone()), survey_due: None, is_being_surveyed: false, _watcher }
        });
        let project = &mut watched.project;
        match content {
            Some((version, text)) => {
                project.buffers.open.insert(path.clone(), Buffer { uri: uri.clone(), version, text })
            }
            None => project.buffers.open.remove(&path),
        };
        project.note_edit(&path);
        if is_new {
            // Nothing can be answered without a first one.
            project.take_survey(Survey::of(&root, &project.buffers.texts(), None), project.edits);
        } else {
            self.survey_soon(&root);
        }
    }

    fn survey_soon(&mut self, root: &Path) {
        if let Some(watched) = self.projects.get_mut(root) {
            watched.survey_due = Some(Instant::now() + PAUSE);
        }
    }

    fn look_for_commits(&mut self) {
        for watched in self.projects.values_mut().filter(|watched| !watched.is_being_surveyed) {
            if watched.project.loaded().is_some_and(|loaded| loaded.has_head_moved()) {
                watched.survey_due.get_or_insert_with(Instant::now);
            }
        }
    }

    fn time_to_next_survey(&self) -> Option<Duration> {
        let idle = self.projects.values().filter(|watched| !watched.is_being_surveyed);
        idle.filter_map(|watched| watched.survey_due).min().map(|due| due.saturating_duration_since(Instant::now()))
    }

    fn begin_surveys(&mut self) {
        for (root, watched) in self.projects.iter_mut().filter(|(_, watched)| !watched.is_being_surveyed) {
            if watched.survey_due.take_if(|due| *due <= Instant::now()).is_none() {
                continue;
            }
            watched.is_being_surveyed = true;
            let (root, events, project) = (root.clone(), self.events.clone(), &watched.project);
            let (unsaved, seen) = (project.buffers.texts(), project.edits);
            let head = project.loaded().and_then(|loaded| loaded.head.clone());
            self.surveyors.spawn(move || {
                let survey = catch_unwind(AssertUnwindSafe(|| Survey::of(&root, &unsaved, head)));
                _ = events.send(Event::Surveyed(root, survey.ok().map(Box::new), seen));
            });
        }
    }

    fn publish(&mut self) -> io::Result<()> {
        for watched in self.projects.values_mut() {
            for news in watched.project.news() {
                Message::from(Notification::new("textDocument/publishDiagnostics".to_owned(), news))
                    .write(&mut self.output)?;
            }
        }
        Ok(())
    }

    fn log(&mut self, message: &str) -> io::Result<()> {
        let params = json!({ "type": ERROR_MESSAGE, "message": message });
        Message::from(Notification::new("window/logMessage".to_owned(), params)).write(&mut self.output)
    }
}

fn capabilities() -> InitializeResult {
    let trigger_characters = Some([".", "'", "{", ":"].map(str::to_owned).into());
    InitializeResult {
        capabilities: ServerCapabilities {
            text_document_sync: Some(TextDocumentSync::Kind(TextDocumentSyncKind::Full)),
            hover_provider: Some(HoverProvider::Bool(true)),
            definition_provider: Some(DefinitionProvider::Bool(true)),
            completion_provider: Some(CompletionOptions { trigger_characters, ..CompletionOptions::default() }),
            code_action_provider: Some(CodeActionProvider::Bool(true)),
            ..ServerCapabilities::default()
        },
        server_info: Some(ServerInfo {
            name: "flinkform".to_owned(),
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        }),
    }
}
