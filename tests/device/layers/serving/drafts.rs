//! Each draft of a tree gets what it would get alone, or the call is refused.

use ndarray::{Array1, Array2, ArrayD, Axis, concatenate, s};
use wgpu_attention::Element::F32;
use wgpu_attention::{
    Attention, Custom, Engine, Error, GradientOf, HostTensor, Input, LayerCall, LayerGradients,
    PagedCache, Paging, Pattern, Position, Result,
};

use super::layers::{expected, llama, tokens};
use crate::layers::host::HostLayer;
use crate::layers::{download, poisoned, run};
use crate::support::{assert_close, assert_refused, both_tilings, noise, tolerance};

const PROMPT: usize = 5;
const CAPACITY: usize = 16;
/// Each draft's ancestors and itself.
const PATHS: [&[usize]; 5] = [&[0], &[1], &[0, 2], &[1, 3], &[1, 3, 4]];
const DEPTHS: [i64; 5] = [5, 5, 6, 6, 7];
const TREE: &str = "j < 5 || user_sees(i - 5, j - 5) > 0.0";

type Tables = Vec<(Input, HostTensor<'static>)>;

fn causal() -> Attention {
    Attention::new().causal(true)
}

fn host(attention: Attention) -> HostLayer {
    HostLayer { attention, ..llama() }
}

fn tree(visible: &str) -> Custom {
    Custom::new().tensor("sees", Input::User0).visible(&format!("return {visible};"))
}

fn sees() -> Tables {
    let sees = Array2::from_shape_fn((5, 5), |(row, draft)| f32::from(PATHS[row].contains(&draft)));
    vec![(Input::User0, sees.into())]
}

/// The output for five new tokens after a prompt. They come after a token of another sequence.
fn after_prompt(
    engine: &Engine,
    attention: Attention,
    tables: &Tables,
    positions: [i64; 5],
) -> Result<ArrayD<f32>> {
    let host = host(attention);
    let (layer, weights) = (host.layer(), host.weights(engine));
    let mut cache = PagedCache::new(engine, layer.cache_shape(2, CAPACITY), Paging::new(8, 4))?;
    let (other, sequence) = (cache.add()?, cache.add()?);
    let mut step = |counts: &[_], rows: Array2<f32>, positions: Vec<i64>| -> Result<_> {
        cache.begin(counts)?;
        let x = engine.upload(rows)?;
        let mut call =
            LayerCall::new(&x, &x).paged(&mut cache, 0).positions(positions).dropout_seed(1);
        for (input, table) in tables {
            call = call.with(*input, &engine.upload(table)?);
        }
        run(engine, Ok(engine.plan_layer(&layer, &weights, &call)?.recording(call)?));
        Ok(download(engine, &x))
    };
    // Positions that are the tokens' own places suit every layer.
    step(&[(sequence, PROMPT)], tokens(&host, PROMPT, 1), (0..PROMPT as i64).collect()).unwrap();
    let rows = concatenate![Axis(0), tokens(&host, 1, 3), tokens(&host, 5, 2)];
    let output = step(&[(other, 1), (sequence, 5)], rows, [&[0], &positions[..]].concat());
    output.map(|output| output.slice_move(s![1.., ..]).into_dyn())
}

/// `alone` is the same attention for one path, with no tree.
#[track_caller]
fn assert_as_alone(found: Result<ArrayD<f32>>, alone: Attention) {
    let (found, host) = (found.unwrap(), host(alone));
    let (prompt, drafts) = (tokens(&host, PROMPT, 1), tokens(&host, 5, 2));
    for (row, path) in PATHS.into_iter().enumerate() {
        let expected =
            expected(&host, &concatenate![Axis(0), prompt, drafts.select(Axis(0), path)]);
        assert_close(
            "a draft",
            &found.slice(s![row, ..]),
            &expected.slice(s![-1, ..]),
            tolerance(F32),
        );
    }
}

#[track_caller]
fn assert_tree_refused(attention: Attention, tables: &Tables, cause: &str) {
    let outcome = after_prompt(&both_tilings()[0], attention, tables, DEPTHS);
    let Err(Error::Value(mismatch)) = outcome else { panic!("{cause} gave {outcome:?}") };
    assert!(mismatch.argument == "positions" && mismatch.expected.contains(cause), "{mismatch}");
}

#[test]
fn a_pattern_that_names_the_same_keys_at_both_places_serves_a_tree() {
    let patterns = [
        Pattern::window(9, 0),
        Pattern::window(7, 0) | Pattern::keys(0..2),
        Pattern::shifted_chunks(None, &[8], &[3]),
    ];
    for (engine, pattern) in
        both_tilings().iter().flat_map(|own| patterns.clone().map(|p| (own, p)))
    {
        let alone = causal().pattern(pattern);
        assert_as_alone(
            after_prompt(engine, alone.clone().custom(tree(TREE)), &sees(), DEPTHS),
            alone,
        );
    }
}

#[test]
fn a_pattern_that_names_other_keys_is_refused() {
    let patterns = [
        Pattern::window(8, 0),
        Pattern::window(3, 0) | Pattern::keys(0..1),
        Pattern::dilated_window(9, 0, 2),
        Pattern::chunks(None, &[8]),
        Pattern::neighbourhood(None, &[7]),
        Pattern::keys(0..8),
        Pattern::keys(5..CAPACITY) | Pattern::global([6]),
        Pattern::from_fn(|i, j| i - j < 4),
    ];
    for pattern in patterns {
        assert_tree_refused(causal().pattern(pattern).custom(tree(TREE)), &sees(), "the pattern");
    }
}

#[test]
fn a_predicate_may_be_the_tree() {
    let is_ancestor =
        |i: i64, j: i64| i < 5 || j < 5 || PATHS[i as usize - 5].contains(&(j as usize - 5));
    let attention = causal().pattern(Pattern::from_fn(is_ancestor));
    assert_as_alone(after_prompt(&both_tilings()[0], attention, &Vec::new(), DEPTHS), causal());
    let windowed = Pattern::from_fn(move |i, j| is_ancestor(i, j) && i - j < 7);
    assert_tree_refused(causal().pattern(windowed), &Vec::new(), "the pattern");
}

#[test]
fn terms_that_go_by_a_tokens_place_are_refused() {
    let with_tree = |attention: Attention| attention.custom(tree(TREE));
    assert_tree_refused(with_tree(causal().position(Position::alibi())), &sees(), "scheme alibi");
    let table = [sees(), vec![(Input::T5Table, noise(&[8], 4).into())]].concat();
    assert_tree_refused(
        with_tree(causal().position(Position::t5_one_way(20))),
        &table,
        "scheme t5",
    );
    assert_tree_refused(with_tree(causal().dropout(0.1)), &sees(), "dropout");
    let windowed = tree(&format!("i - j < 4 && ({TREE})"));
    assert_tree_refused(causal().custom(windowed), &sees(), "the custom visible");
    let sloped = tree(TREE).score("return score + f32(j) / 4.0;");
    assert_tree_refused(causal().custom(sloped), &sees(), "the custom score");
}

#[test]
fn functions_that_read_positions_from_a_tensor_give_a_tree_a_window_and_slopes() {
    let custom = tree(&format!("int_position(i) - int_position(j) <= 3 && ({TREE})"))
        .score("return score - f32(int_position(i) - int_position(j)) / 4.0;")
        .tensor("position", Input::User1);
    let positions: Array1<i32> =
        (0..PROMPT as i32).chain(DEPTHS.map(|depth| depth as i32)).collect();
    let tables = [sees(), vec![(Input::User1, positions.into())]].concat();
    let alone =
        causal().pattern(Pattern::window(3, 0)).position(Position::alibi_with_slopes([0.25; 4]));
    assert_as_alone(
        after_prompt(&both_tilings()[0], causal().custom(custom), &tables, DEPTHS),
        alone,
    );
}

#[test]
fn a_chain_may_be_rotated_further_under_a_window() {
    let (engine, attention) = (&both_tilings()[0], causal().pattern(Pattern::window(1, 0)));
    let found =
        after_prompt(engine, attention.clone(), &Vec::new(), [1000, 1001, 1002, 1003, 1004]);
    // Rotation goes by distances, and only the first row sees the prompt.
    let host = host(attention);
    let expected = expected(&host, &tokens(&host, 5, 2));
    let later = s![1.., ..];
    assert_close("the chain", &found.unwrap().slice(later), &expected.slice(later), tolerance(F32));
}

#[test]
fn a_backward_pass_takes_no_positions() {
    let (engine, host) = (&both_tilings()[0], llama());
    let [x, y] = [(); 2].map(|()| poisoned(engine, F32, &[5, 24]));
    let (call, gradients) = (LayerCall::new(&x, &y).positions(DEPTHS), LayerGradients::new(&y));
    let gradients = gradients.with(GradientOf::Input, &y);
    let outcome =
        engine.plan_layer_backward(&host.layer(), &host.weights(engine), &call, &gradients);
    assert_refused(outcome, "positions");
}
