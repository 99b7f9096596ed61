//! The example trains SmolLM2 as PyTorch and PEFT do.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use example_support::Files;
use example_support::llama::{Config, read_shards};
use lora_example::{ADAPTER_FILES, LIGHTHOUSE, Model, SMOLLM2, Text};
use safetensors::SafeTensors;
use wgpu_attention::{Checkpoint, Engine};

/// The batch, with PyTorch's loss and the gradients of three blocks under each start.
const VECTOR: &[u8] = include_bytes!("../../../tests/vectors/smollm2_lora.safetensors");

fn stored<T: bytemuck::Pod>(name: &str) -> Option<Vec<T>> {
    let tensor = SafeTensors::deserialize(VECTOR).unwrap().tensor(name).ok()?;
    Some(bytemuck::pod_collect_to_vec(tensor.data()))
}

#[test]
#[ignore = "downloads SmolLM2; `.ci/run lora-example` runs it"]
fn the_loss_and_the_gradients_are_those_of_pytorch() {
    let (files, engine) = (Files::new(None, SMOLLM2).unwrap(), Engine::open_blocking().unwrap());
    let (config, shards) = (Config::read(&files).unwrap(), read_shards(&files).unwrap());
    let text = Text::new(LIGHTHOUSE, &files.tokenizer().unwrap(), &config, 64).unwrap();
    let batch = text.batches().next().unwrap();
    assert_eq!(Some(&batch.tokens), stored("tokens").as_ref());
    let mut model =
        Model::load(&engine, &config, &Checkpoint::from_shards(&shards).unwrap(), 64, 2).unwrap();

    // While each B is zero, as at first, no A has a gradient.
    for start in ["first", "waves"] {
        for (_, [value, _]) in
            model.adapters.iter().filter(|(name, _)| start == "waves" && name.contains("lora_B"))
        {
            let count = value.layout().shape().iter().product();
            let waves = Vec::from_iter((0..count).map(|at| 0.05 * (at as f32).sin()));
            engine.queue().write_buffer(value.buffer(), 0, bytemuck::cast_slice(&waves));
        }
        let (loss, mut compared) = (model.differentiate(&batch).unwrap(), 0);
        assert_near("the loss", &[loss], &stored(&format!("{start}.loss")).unwrap());
        for (name, [_, gradient]) in model.adapters.iter() {
            let Some(expected) = stored(&format!("{start}.{name}")) else { continue };
            assert_near(
                name,
                engine.download_blocking(gradient).unwrap().as_slice().unwrap(),
                &expected,
            );
            compared += 1;
        }
        assert_eq!(compared, 3 * 8);
    }
}

fn assert_near(what: &str, found: &[f32], expected: &[f32]) {
    let allowed = 1e-3 * expected.iter().fold(0.0, |largest, own| own.abs().max(largest));
    assert_eq!(found.len(), expected.len(), "{what}");
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= allowed, "{what} has {found}, not {expected}");
    }
}

/// Whether it went well, and its messages.
fn train(folder: &Path, text: &[u8], options: &[&str]) -> (bool, String) {
    fs::write(folder.join("text"), text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_lora-example"));
    let Output { status, stderr, .. } = command
        .current_dir(folder)
        .args(["adapters", "--text=text"])
        .args(options)
        .output()
        .unwrap();
    (status.success(), String::from_utf8(stderr).unwrap())
}

#[test]
#[ignore = "downloads SmolLM2; `.ci/run lora-example` runs it"]
fn the_loss_falls_and_the_adapters_are_saved_once() {
    let (folder, text) =
        (tempfile::tempdir().unwrap(), "\u{feff}Varnholm has goats.\r\n\r\nIts lamp is green.");
    let (is_done, messages) = train(folder.path(), text.as_bytes(), &["--steps=4"]);
    assert!(is_done && messages.contains("in 2 sequences"), "{messages}");
    let losses = messages
        .split("loss ")
        .skip(1)
        .map(|rest| rest.split(' ').next().unwrap().parse().unwrap());
    let losses: Vec<f32> = losses.collect();
    assert!(
        losses.len() == 4 && losses.is_sorted_by(|earlier, later| later < earlier),
        "{messages}"
    );

    let read = || fs::read(folder.path().join("adapters").join(ADAPTER_FILES[0])).unwrap();
    let saved = read();
    let tensors = SafeTensors::deserialize(&saved).unwrap();
    let up =
        tensors.tensor("base_model.model.model.layers.29.self_attn.k_proj.lora_B.weight").unwrap();
    assert_eq!((tensors.len(), up.shape()), (30 * 8, &[192, 8][..]));
    assert!(up.data().iter().any(|&byte| byte != 0));

    let (is_done, messages) = train(folder.path(), text.as_bytes(), &[]);
    assert!(!is_done && messages.contains("exists") && read() == saved, "{messages}");
}

#[test]
#[ignore = "downloads SmolLM2; `.ci/run lora-example` runs it"]
fn a_bad_text_is_refused_with_its_cause() {
    let cases: [(&[u8], _); 4] = [
        (b" \n\n", "no line of text"),
        (b"caf\xe9", "UTF-8"),
        (b"a\0b\0", "UTF-8"),
        (b"One.\n\nMany more words than will fit.", "line 3 has 7 tokens, and --tokens is 4"),
    ];
    for (text, cause) in cases {
        let (is_done, messages) = train(tempfile::tempdir().unwrap().path(), text, &["--tokens=4"]);
        assert!(!is_done && messages.contains(cause), "{messages}");
    }
}
