//! A hub on loopback that serves one model, records its requests, and fails on demand.

use crate::tiny_model::Files;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// What goes wrong with the requests for one file.
#[derive(Clone, Copy)]
pub enum Fault {
    Status(u16),
    Silent,
    StallsHalfway,
    ClosesHalfway,
    ClosesHalfwayWithNoLength,
    Commit(&'static str),
    /// A redirect to this server under its other name, `localhost`.
    OtherHost,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub host: String,
    pub authorization: Option<String>,
}

#[derive(Clone)]
pub struct MockHub(Arc<State>);

struct State {
    port: u16,
    files: Files,
    fault: Mutex<Option<(&'static str, Fault)>>,
    requests: Mutex<Vec<Request>>,
}

impl MockHub {
    pub fn start(files: Files) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let fault = Mutex::default();
        let requests = Mutex::default();
        let hub = Self(Arc::new(State { port, files, fault, requests }));
        let server = hub.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.0.answer(stream));
            }
        });
        hub
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.0.port)
    }

    pub fn set_fault(&self, fault: Option<(&'static str, Fault)>) {
        *self.0.fault.lock().unwrap() = fault;
    }

    /// The requests since the last call.
    pub fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.0.requests.lock().unwrap())
    }
}

impl State {
    fn answer(&self, mut stream: TcpStream) -> io::Result<()> {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| {
            let mut headers = lines.iter().filter_map(|line| line.split_once(": "));
            headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.into())
        };
        let path = lines[0].split(' ').nth(1).unwrap();
        let host = header("host").unwrap();
        let authorization = header("authorization");
        self.requests.lock().unwrap().push(Request { path: path.into(), host, authorization });

        let (place, name) = path.rsplit_once('/').unwrap();
        let fault = self.fault.lock().unwrap().filter(|(file, _)| *file == name).map(|(_, f)| f);
        let mut send = |status: u16, headers: &str, body: &[u8]| {
            write!(stream, "HTTP/1.1 {status} Mock\r\nConnection: close\r\n{headers}\r\n\r\n")?;
            stream.write_all(if lines[0].starts_with("HEAD") { &[] } else { body })
        };
        let Some(content) = self.files.get(name) else {
            return send(404, "X-Error-Code: EntryNotFound\r\nContent-Length: 0", b"");
        };
        // As the hub does, this sends each request on to another place.
        if let Some(revision) = place.strip_prefix("/tiny/model/resolve/") {
            if !["main", COMMIT].contains(&revision) {
                return send(404, "X-Error-Code: RevisionNotFound\r\nContent-Length: 0", b"");
            }
            let host = match fault {
                Some(Fault::OtherHost) => format!("http://localhost:{}", self.port),
                _ => String::new(),
            };
            return send(307, &format!("Location: {host}/store/{name}\r\nContent-Length: 0"), b"");
        }
        let commit = if let Some(Fault::Commit(commit)) = fault { commit } else { COMMIT };
        let headers = format!("X-Repo-Commit: {commit}\r\nContent-Length: {}", content.len());
        let half = &content[..content.len() / 2];
        match fault {
            _ if place != "/store" => return send(401, "Content-Length: 0", b""),
            Some(Fault::Status(status)) => return send(status, "Content-Length: 4", b"oops"),
            Some(Fault::ClosesHalfway) => return send(200, &headers, half),
            Some(Fault::ClosesHalfwayWithNoLength) => return send(200, "Server: mock", half),
            Some(Fault::StallsHalfway) => send(200, &headers, half)?,
            Some(Fault::Silent) => {}
            _ => return send(200, &headers, content),
        }
        // In the end the line closes, so that a client with no timeout fails its test.
        thread::sleep(Duration::from_secs(60));
        Ok(())
    }
}
