//! A bare HTTP client, which shows the chunks and socket errors that a real one would smooth over.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use remand_mock::Mock;
use serde_json::{Value, json};

pub(crate) const CHAT: &str = "/v1/chat/completions";
pub(crate) const MESSAGES: &str = "/v1/messages";
pub(crate) const RESPONSES: &str = "/v1/responses";
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) fn prompt(text: &str) -> Value {
    json!({"model": "m", "max_tokens": 64, "messages": [{"role": "user", "content": text}]})
}

pub(crate) fn streamed(mut body: Value) -> Value {
    body["stream"] = json!(true);
    body
}

pub(crate) fn post(mock: &Mock, path: &str, body: &Value) -> Answer {
    Call::send(mock, path, body).finish().unwrap()
}

pub(crate) fn ask(mock: &Mock, text: &str) -> Answer {
    post(mock, CHAT, &prompt(text))
}

pub(crate) fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition never held");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub(crate) struct Call(BufReader<TcpStream>);

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) chunks: Vec<Vec<u8>>,
}

impl Call {
    pub(crate) fn send(mock: &Mock, path: &str, body: &Value) -> Self {
        Self::send_with(mock, path, "anthropic-version: 2023-06-01", &body.to_string())
    }

    pub(crate) fn send_with(mock: &Mock, path: &str, header: &str, body: &str) -> Self {
        let mut socket = TcpStream::connect(mock.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = format!("POST {path} HTTP/1.1\r\n{header}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        socket.write_all(request.as_bytes()).unwrap();
        Self(BufReader::new(socket))
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line.trim_end().to_owned()),
        }
    }

    fn bytes(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    pub(crate) fn head(&mut self) -> io::Result<Answer> {
        let status = self.line()?[9..12].parse().unwrap();
        let mut headers = HashMap::new();
        while let Some((name, value)) = self.line()?.split_once(": ") {
            headers.insert(name.to_owned(), value.to_owned());
        }
        Ok(Answer { status, headers, chunks: Vec::new() })
    }

    /// Empty at the end of the body.
    pub(crate) fn chunk(&mut self) -> io::Result<Vec<u8>> {
        let size = usize::from_str_radix(&self.line()?, 16).unwrap();
        let chunk = self.bytes(size)?;
        self.line().map(|_| chunk)
    }

    pub(crate) fn read_until(&mut self, text: &str) {
        while !String::from_utf8(self.chunk().unwrap()).unwrap().contains(text) {}
    }

    pub(crate) fn is_silent(&mut self) -> bool {
        self.0.get_ref().set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        self.line().is_err_and(|error| matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut))
    }

    pub(crate) fn finish(mut self) -> io::Result<Answer> {
        let mut answer = self.head()?;
        if let Some(length) = answer.headers.get("content-length") {
            answer.chunks.push(self.bytes(length.parse().unwrap())?);
            return Ok(answer);
        }
        while let Some(chunk) = Some(self.chunk()?).filter(|chunk| !chunk.is_empty()) {
            answer.chunks.push(chunk);
        }
        Ok(answer)
    }
}

impl Answer {
    pub(crate) fn body(&self) -> String {
        String::from_utf8(self.chunks.concat()).unwrap()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body()).unwrap()
    }

    pub(crate) fn message(&self) -> Value {
        self.json()["choices"][0]["message"].take()
    }

    pub(crate) fn content(&self) -> String {
        self.message()["content"].as_str().unwrap().to_owned()
    }

    /// The strings found at this JSON pointer in the events of a stream, joined.
    pub(crate) fn joined(&self, pointer: &str) -> String {
        let body = self.body();
        let data = body.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|&data| data != "[DONE]");
        let events = data.map(|data| serde_json::from_str::<Value>(data).unwrap());
        events.filter_map(|event| Some(event.pointer(pointer)?.as_str()?.to_owned())).collect()
    }
}
