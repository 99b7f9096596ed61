//! A model that the example cannot run is refused by name, before its weights are read.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::tempdir;

/// The error message for a small Llama that has this setting.
fn refusal(setting: &str, value: Value) -> String {
    let mut config = json!({
        "model_type": "llama", "vocab_size": 8, "hidden_size": 4, "intermediate_size": 4,
        "num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 8,
        "rms_norm_eps": 1e-6,
    });
    config[setting] = value;
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_llama-example"));
    let output = command.arg("--model").arg(folder.path()).arg("a prompt").output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_message_names_what_is_not_supported() {
    for (setting, value, name) in [
        ("model_type", json!("gpt2"), "the model type gpt2 is not supported"),
        ("hidden_act", json!("gelu"), "hidden_act"),
        ("quantization_config", json!({ "bits": 4 }), "quantization_config"),
        ("rope_scaling", json!({ "rope_type": "longrope" }), "longrope"),
        ("architectures", json!(["LlamaModel"]), "LlamaModel"),
        ("num_attention_heads", json!(0), "num_attention_heads"),
        ("model_type", json!("qwen3"), "tokenizer.json"),
    ] {
        let message = refusal(setting, value);
        assert!(message.contains(name), "{message}");
    }
}
