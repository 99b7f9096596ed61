//! The example gives the tokens that transformers gives.

use std::process::Command;

use serde::Deserialize;

#[derive(Deserialize)]
struct Answer {
    prompt: String,
    ids: Vec<u32>,
    text: String,
}

#[test]
#[ignore = "downloads t5-small; `.ci/run t5-example` runs it"]
fn answers_are_those_of_transformers() {
    let answers = include_str!("../../../tests/vectors/t5_small_greedy.json");
    let answers: Vec<Answer> = serde_json::from_str(answers).unwrap();
    assert!(!answers.is_empty());
    for Answer { prompt, ids, text } in answers {
        let mut command = Command::new(env!("CARGO_BIN_EXE_t5-example"));
        let output = command.args(["--ids", &prompt]).output().unwrap();
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && messages.contains("tokens a second"), "{messages}");
        assert_eq!(String::from_utf8_lossy(&output.stdout), format!("{ids:?}\n{text}\n"));
    }
}
