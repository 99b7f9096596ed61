//! Missing files and failed downloads, against a stand-in for Hugging Face on this machine.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::tempdir;

const CONFIG: &str = r#"{"vocab_size": 8, "d_model": 4, "d_kv": 4, "d_ff": 4, "num_heads": 1,
    "num_layers": 1, "relative_attention_num_buckets": 8, "layer_norm_epsilon": 1e-6,
    "decoder_start_token_id": 0, "eos_token_id": 1}"#;

/// What the server sends for `config.json`. It has no other file.
#[derive(Clone, Copy)]
enum Delivery {
    Whole,
    Half,
    /// Only the closed connection then marks the end.
    HalfOfUnstatedLength,
    ErrorPage,
}

/// Starts a server that lasts as long as the process, and returns its address.
fn serve(delivery: Delivery) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let reply = reply(&stream, delivery);
            stream.write_all(reply.as_bytes()).unwrap();
        }
    });
    address
}

fn reply(stream: &TcpStream, delivery: Delivery) -> String {
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    if !request[0].contains("/google-t5/t5-small/resolve/main/config.json") {
        return "HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n".into();
    }
    let (half, length) =
        (&CONFIG[..CONFIG.len() / 2], format!("Content-Length: {}\r\n", CONFIG.len()));
    let (status, length, body) = match delivery {
        _ if request[0].starts_with("HEAD") => ("200 OK", &*length, ""),
        Delivery::Whole => ("200 OK", &*length, CONFIG),
        Delivery::Half => ("200 OK", &*length, half),
        Delivery::HalfOfUnstatedLength => ("200 OK", "", half),
        Delivery::ErrorPage => ("403 Forbidden", "", "No entry"),
    };
    format!(
        "HTTP/1.1 {status}\r\nConnection: close\r\nETag: \"tag\"\r\nX-Repo-Commit: commit\r\n\
         {length}\r\n{body}"
    )
}

/// Runs the example against this server and cache, and returns its error message.
fn failure(endpoint: &str, home: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_t5-example"));
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("HF_") {
            command.env_remove(name);
        }
    }
    command
        .env("HF_ENDPOINT", endpoint)
        .env("HF_HOME", home)
        .env("HF_HUB_CACHE", home.join("hub"))
        .env("NO_PROXY", "*");
    let output = command.args(arguments).arg("a prompt").output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]));
    String::from_utf8(output.stderr).unwrap()
}

fn cached_config(home: &Path) -> PathBuf {
    home.join("hub/models--google-t5--t5-small/snapshots/commit/config.json")
}

#[test]
fn a_failed_download_says_so_and_is_not_used() {
    for delivery in [Delivery::Half, Delivery::HalfOfUnstatedLength, Delivery::ErrorPage] {
        let home = tempdir().unwrap();
        let message = failure(&serve(delivery), home.path(), &[]);
        assert!(message.contains("could not download config.json"), "{message}");
        assert!(!cached_config(home.path()).exists());

        let message = failure(&serve(Delivery::Whole), home.path(), &[]);
        assert!(message.contains("could not download tokenizer.json"), "{message}");
        assert_eq!(fs::read_to_string(cached_config(home.path())).unwrap(), CONFIG);
    }
}

#[test]
fn a_folders_missing_or_damaged_file_is_named_and_left_alone() {
    let (endpoint, folder) = (serve(Delivery::Whole), tempdir().unwrap());
    let (path, config) = (folder.path(), folder.path().join("config.json"));
    let failure = || failure(&endpoint, path, &["--model", path.to_str().unwrap()]);
    assert!(failure().contains(&format!("could not read {}", config.display())));
    fs::write(&config, &CONFIG[..20]).unwrap();
    assert!(failure().contains(&format!("could not use {}", config.display())));
    assert_eq!(fs::read_to_string(&config).unwrap(), &CONFIG[..20]);
}
