//! Reads messages. `lsp_server`'s own reader allocates whatever length a header claims, and stops at a bad one.

use std::io::{self, BufRead, Read};

use lsp_server::Message;

/// A file past the limit still arrives whole, and gets its finding.
const MAX_MESSAGE_BYTES: u64 = 64 * 1024 * 1024;
const MAX_HEADER_BYTES: u64 = 8 * 1024;
const LENGTH_HEADER: &str = "content-length:";

/// `None` at the end of the input. The inner error says why one message was of no use.
pub fn read(input: &mut impl BufRead) -> io::Result<Option<Result<Message, String>>> {
    let Some(length) = read_headers(input)? else { return Ok(None) };
    if length > MAX_MESSAGE_BYTES {
        // If the length was true, the text is passed over as lines that are no headers.
        return Ok(Some(Err(format!("a message of {length} bytes is larger than the limit of 64 MiB"))));
    }
    let mut body = Vec::new();
    input.take(length).read_to_end(&mut body)?;
    Ok(Some(serde_json::from_slice(&body).map_err(|_| "a message is not valid JSON-RPC".to_owned())))
}

/// Up to the first blank line after a length. Whatever else comes before that is passed over.
fn read_headers(input: &mut impl BufRead) -> io::Result<Option<u64>> {
    let mut length = None;
    let mut line = Vec::new();
    loop {
        line.clear();
        if input.take(MAX_HEADER_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let text = String::from_utf8_lossy(&line).to_ascii_lowercase();
        match text.rsplit_once(LENGTH_HEADER) {
            Some((_, number)) => length = number.trim().parse().ok(),
            None if text.trim().is_empty() && length.is_some() => return Ok(length),
            None => {}
        }
    }
}
