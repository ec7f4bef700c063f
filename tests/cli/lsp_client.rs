//! As much of an editor as the tests of the language server need.

use std::collections::HashMap;
use std::io::{BufReader, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use itertools::Itertools;
use lsp_server::{Message, Notification, Request, ResponseError};
use serde_json::{Value, json};
use url::Url;

use crate::harness::{BINARY, Project};

/// Only a server that will never answer takes this long.
const PATIENCE: Duration = Duration::from_secs(60);
/// Marks the cursor in a text.
pub const CURSOR: char = '‸';

pub struct Editor<'a> {
    project: &'a Project,
    pub server: Child,
    input: ChildStdin,
    messages: Receiver<Message>,
    /// By URI. So too the texts.
    diagnostics: HashMap<String, Vec<Value>>,
    texts: HashMap<String, String>,
    counter: i32,
}

impl<'a> Editor<'a> {
    pub fn start(project: &'a Project) -> Self {
        let mut server =
            project.command(BINARY).arg("lsp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, mut output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            while let Ok(Some(message)) = Message::read(&mut output) {
                _ = sender.send(message);
            }
        });
        let mut editor =
            Self { project, server, input, messages, diagnostics: HashMap::new(), texts: HashMap::new(), counter: 0 };
        editor.request("initialize", json!({ "capabilities": {} })).unwrap();
        editor
    }

    fn uri(&self, path: &str) -> String {
        Url::from_file_path(self.project.folder.join(path)).unwrap().into()
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.input.write_all(bytes).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        Message::from(Notification::new(method.to_owned(), params)).write(&mut self.input).unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> Result<Value, ResponseError> {
        self.counter += 1;
        Message::from(Request::new(self.counter.into(), method.to_owned(), params)).write(&mut self.input).unwrap();
        loop {
            if let Message::Response(response) = self.next_message() {
                return response.response_result;
            }
        }
    }

    fn next_message(&mut self) -> Message {
        let message =
            self.messages.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("no more came: {:#?}", self.diagnostics));
        if let Message::Notification(Notification { params, .. }) = &message {
            assert!(!params["message"].as_str().is_some_and(|text| text.contains("has failed")), "{:#?}", self.texts);
            if let Some((uri, found)) = params["uri"].as_str().zip(params["diagnostics"].as_array()) {
                self.diagnostics.insert(uri.to_owned(), found.clone());
            }
        }
        message
    }

    /// Opens the file if it is not open. Nothing is saved.
    pub fn type_in(&mut self, path: &str, text: &str) {
        let uri = self.uri(path);
        self.counter += 1;
        let document = json!({ "uri": uri, "version": self.counter, "languageId": "sql", "text": text });
        match self.texts.insert(uri, text.to_owned()) {
            None => self.notify("textDocument/didOpen", json!({ "textDocument": document })),
            Some(_) => self.notify(
                "textDocument/didChange",
                json!({ "textDocument": document, "contentChanges": [{ "text": text }] }),
            ),
        }
    }

    pub fn close(&mut self, path: &str) {
        self.texts.remove(&self.uri(path));
        self.notify("textDocument/didClose", json!({ "textDocument": { "uri": self.uri(path) } }));
    }

    /// Types `marked`, and asks at its [`CURSOR`].
    pub fn ask(&mut self, method: &str, path: &str, marked: &str) -> Value {
        let (before, after) = marked.split_once(CURSOR).unwrap();
        self.type_in(path, &format!("{before}{after}"));
        let character = before.rsplit('\n').next().unwrap().encode_utf16().count();
        let at = json!({ "line": before.matches('\n').count(), "character": character });
        let params = json!({
            "textDocument": { "uri": self.uri(path) },
            "position": at,
            "range": { "start": at, "end": at },
            "context": { "diagnostics": [] },
        });
        self.request(&format!("textDocument/{method}"), params).unwrap()
    }

    /// Waits until the file has findings with exactly these codes. Each comes with the text that it covers.
    pub fn expect(&mut self, path: &str, codes: &[&str]) -> Vec<String> {
        // What was published before the answer is about the present text.
        _ = self.request("no such method", Value::Null);
        let uri = self.uri(path);
        while !self.diagnostics.get(&uri).into_iter().flatten().map(|found| &found["code"]).eq(codes) {
            self.next_message();
        }
        let found = self.diagnostics.get(&uri).into_iter().flatten();
        found
            .map(|found| format!("«{}» {}\n", self.text_in(&uri, &found["range"]), found["message"].as_str().unwrap()))
            .collect()
    }

    fn text(&self, uri: &str) -> String {
        let on_disk = || std::fs::read_to_string(Url::parse(uri).unwrap().to_file_path().unwrap()).unwrap();
        self.texts.get(uri).cloned().unwrap_or_else(on_disk)
    }

    fn text_in(&self, uri: &str, range: &Value) -> String {
        let text = self.text(uri);
        text[offset(&text, &range["start"])..offset(&text, &range["end"])].to_owned()
    }

    /// Each as `path:line «text»`.
    pub fn places(&self, locations: &Value) -> String {
        let place = |location: &Value| {
            let uri = location["uri"].as_str().unwrap();
            let line = location["range"]["start"]["line"].as_u64().unwrap() + 1;
            format!("{}:{line} «{}»", uri.strip_prefix(&self.uri("")).unwrap(), self.text_in(uri, &location["range"]))
        };
        locations.as_array().unwrap().iter().map(place).join(", ")
    }

    /// The file's text once `edit` is made.
    pub fn edited(&self, path: &str, edit: &Value) -> String {
        let mut text = self.text(&self.uri(path));
        let replaced = offset(&text, &edit["range"]["start"])..offset(&text, &edit["range"]["end"]);
        text.replace_range(replaced, edit["newText"].as_str().unwrap());
        text
    }
}

fn offset(text: &str, position: &Value) -> usize {
    let [line, character] = ["line", "character"].map(|key| position[key].as_u64().unwrap() as usize);
    let start: usize = text.split_inclusive('\n').take(line).map(str::len).sum();
    start + String::from_utf16(&text[start..].encode_utf16().take(character).collect_vec()).unwrap().len()
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}
