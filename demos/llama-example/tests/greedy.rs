//! The example gives the tokens that transformers gives.

use std::process::Command;

use serde::Deserialize;

/// The most new tokens that transformers was allowed.
const TOKENS: &str = "24";

#[derive(Debug, Deserialize, PartialEq)]
struct Answer {
    ids: Vec<u32>,
    text: String,
}

#[derive(Deserialize)]
struct Vector {
    prompt: String,
    #[serde(flatten)]
    answer: Answer,
}

fn vectors() -> (Vec<String>, Vec<Answer>) {
    let vectors = include_str!("../../../tests/vectors/smollm2_greedy.json");
    let vectors: Vec<Vector> = serde_json::from_str(vectors).unwrap();
    assert!(vectors.len() > 1);
    vectors.into_iter().map(|Vector { prompt, answer }| (prompt, answer)).unzip()
}

fn printed(options: &[&str], prompts: &[String]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llama-example"));
    let output = command.args(["--tokens", TOKENS]).args(options).args(prompts).output().unwrap();
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && messages.contains("tokens a second"), "{messages}");
    String::from_utf8(output.stdout).unwrap()
}

fn answers(prompts: &[String]) -> Vec<Answer> {
    serde_json::from_str(&printed(&["--json"], prompts)).unwrap()
}

#[test]
#[ignore = "downloads SmolLM2; `.ci/run llama-example` runs it"]
fn answers_are_those_of_transformers_singly_and_as_a_batch() {
    let (prompts, expected) = vectors();
    assert_eq!(Vec::from_iter(prompts.chunks(1).flat_map(answers)), expected);
    assert_eq!(answers(&prompts), expected);
    for cache in ["f16", "i8"] {
        let text = printed(&["--cache", cache], &prompts[..1]);
        assert_eq!(text, format!("{}\n", expected[0].text), "with a cache in {cache}");
    }
}
