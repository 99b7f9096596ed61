//! The caller's own WGSL: what it can read, what is remembered of it, and what is refused.

use ndarray::{Array1, ArrayD, array};
use pollster::block_on;
use wgpu_attention::{
    Attention, Custom, Element, Error, Input, Layout, OutputGradients, Outputs, Pattern, reference,
};

use crate::gradients::{assert_gradients, output_gradients};
use crate::support::{
    assert_close, assert_refused, assert_right, both_tilings, full_engine, noise, self_attention,
    tolerance,
};

#[test]
fn eight_tensors_of_one_to_four_axes() {
    use Input::{User0, User1, User2, User3, User4, User5, User6, User7};
    let (mut custom, mut arrays) = (Custom::new(), self_attention(&[2, 30, 16]));
    let (mut tensors, mut text) = (Vec::new(), String::from("return score"));
    for (n, input) in
        [User0, User1, User2, User3, User4, User5, User6, User7].into_iter().enumerate()
    {
        let tensor = noise(&[2, 3, 9, 20][3 - n % 4..], n as u64);
        text += &format!(" + user_t{n}({})", ["head", "-1", "i", "j"][3 - n % 4..].join(", "));
        (custom, arrays) =
            (custom.tensor(&format!("t{n}"), input), arrays.with(input, tensor.clone()));
        tensors.push(tensor);
    }
    let custom = custom.score(&(text + ";")).score_twin(move |score, _, head, i, j| {
        let index = [head, 0, i.min(8), j.min(19)].map(|at| at as usize);
        let read = |tensor: &ArrayD<f32>| f64::from(tensor[&index[4 - tensor.ndim()..]]);
        score + tensors.iter().map(read).sum::<f64>()
    });
    assert_right(&full_engine(), &Attention::new().custom(custom), &arrays);
}

#[test]
fn long_tasks_skip_what_is_hidden() {
    let custom = Custom::new()
        .visible("return abs(i - j) < 70 || j % 700 == 3;")
        .visible_twin(|_, _, i, j| (i - j).abs() < 70 || j % 700 == 3);
    let attention =
        Attention::new().custom(custom).pattern(Pattern::window(900, 900) | Pattern::random(4, 1));
    let arrays = self_attention(&[2, 1500, 16]);
    for engine in both_tilings() {
        assert_right(&engine, &attention, &arrays);
        assert_gradients(&engine, &attention, &arrays, &output_gradients(&attention, &arrays));
    }
}

#[test]
fn visibility_follows_its_tensor_even_between_slices() {
    let custom = Custom::new()
        .tensor("reach", Input::User0)
        .visible("return f32(abs(i - j)) <= user_reach(0);");
    let arrays = self_attention(&[1, 2, 300, 16]);
    for engine in both_tilings().map(|engine| engine.with_slice_budget(1 << 16)) {
        let inputs = |reach: f32| {
            engine.upload_all(&arrays.clone().with(Input::User0, array![reach])).unwrap()
        };
        let output =
            || Outputs::new(engine.allocate(Layout::new(Element::F32, [1, 2, 300, 16])).unwrap());
        let plan =
            engine.plan(&Attention::new().custom(custom.clone()), &inputs(0.0), &output()).unwrap();
        let mut calls = [3, 200, 200, 70].map(|reach| {
            let outputs = output();
            (
                reach,
                plan.recording(&inputs(reach as f32), &outputs).unwrap().slices().unwrap(),
                outputs,
            )
        });
        while calls.iter().any(|(_, slices, _)| !slices.is_done()) {
            let mut encoder = engine.device().create_command_encoder(&Default::default());
            calls.iter_mut().for_each(|(_, slices, _)| slices.encode_next(&mut encoder).unwrap());
            engine.queue().submit([encoder.finish()]);
        }
        for (reach, _, outputs) in calls {
            let expected = reference::attend(
                &Attention::new().pattern(Pattern::window(reach, reach)),
                &arrays,
            );
            let found = block_on(engine.download(outputs.output())).unwrap();
            assert_close(
                "output",
                &found,
                &expected.unwrap().output.into_dyn(),
                tolerance(Element::F32),
            );
        }
    }
}

#[test]
fn text_that_looks_like_a_template_or_a_kernel_stays_the_function() {
    let body = "// {{ param(\"x\") }} {% endif %} }\r\n/* { /* fn main() */ */\nlet params = vec2f(score);\n\
                let look_up = params.x;\nif j > i {{\nreturn -1e30;\n}\n}\nreturn look_up; // }";
    let custom =
        Custom::new().score(body).score_twin(|score, _, _, i, j| if j > i { -1e30 } else { score });
    assert_right(&full_engine(), &Attention::new().custom(custom), &self_attention(&[2, 30, 16]));
}

#[test]
fn a_mistake_names_the_callers_line() {
    let long = format!("return score{};", " + score".repeat(1000));
    let mistakes = [
        ("let a = score;\nlet b = a +;\nreturn b;", 2, "let b = a +;"),
        ("/* one\ntwo */\nreturn score * params.scale;", 3, "params"),
        ("return output_gain();", 1, "output_gain"),
        ("let a = 1.0;\r\nreturn score + i;", 2, "score + i"),
        ("return score; }\nfn other() -> f32 { return 1.0;", 1, "ends the function"),
        ("// a\u{2028}} fn other() {", 2, "ends the function"),
        ("if i > j {\nreturn score;", 1, "a { with no }"),
        ("return score - abs(i - j);", 1, "(f32 and i32): convert one"),
        ("let a = score\n\nreturn a;", 1, "no ; at its end"),
        ("let a = 1.0;\nreturn a", 2, "no ; at its end"),
        ("if i > j {\nreturn 1.0\n}\nreturn score;", 2, "no ; at its end"),
        ("let a = score;\nreturn i;", 2, "f32"),
        ("return score; /*", 1, "does not end"),
        ("let a = score;\nworkgroupBarrier();\nreturn a;", 2, "a barrier"),
        ("return user_absent(i);", 1, "user_absent"),
        ("let a = score;", 1, "return"),
        ("", 1, "return"),
        (&long, 1, "very long"),
    ];
    let arrays = self_attention(&[4, 4]);
    for (body, line, message) in mistakes {
        let outcome = full_engine()
            .attend_blocking(&Attention::new().custom(Custom::new().score(body)), &arrays);
        let Err(Error::Value(mistake)) = outcome else { panic!("{body:?} gave {outcome:?}") };
        assert_eq!(mistake.argument, format!("the custom score, line {line}"), "{mistake}");
        assert!(mistake.found.contains(message) && mistake.to_string().len() < 400, "{mistake}");
        assert!(!mistake.found.contains('[') && !mistake.found.contains("Scalar"), "{mistake}");
    }
}

#[test]
fn a_mistake_of_no_known_line_blames_none() {
    let custom = Custom::new().score("if score { return 1.0; }\nreturn score;");
    assert_refused(
        full_engine().attend_blocking(&Attention::new().custom(custom), &self_attention(&[4, 4])),
        "the custom score: expected the body of a WGSL function, found a value of a type",
    );
}

#[test]
fn functions_and_tensors_that_do_not_go_together() {
    let (plain, score) = (self_attention(&[4, 4]), Custom::new().score("return score;"));
    let with_tensor = plain.clone().with(Input::User1, Array1::<f32>::zeros(3));
    let refused = |custom: Custom, arrays, message| {
        assert_refused(
            full_engine().attend_blocking(&Attention::new().custom(custom), arrays),
            message,
        );
    };
    refused(Custom::new(), &with_tensor, "user_1: expected a name");
    refused(score.clone(), &with_tensor, "user_1: expected a name");
    refused(
        score.clone().tensor("gate", Input::User1),
        &plain,
        "user_gate: expected the input user_1",
    );
    refused(score.clone().tensor("a() {}", Input::User1), &with_tensor, "ASCII letters");
    refused(score.clone().tensor("q", Input::Q), &plain, "one of Input::User0");
    refused(Custom::new().derivative("return 1.0;"), &plain, "the custom score");
    refused(Custom::new().visible("return 1.0;"), &plain, "the custom visible, line 1");
    refused(Custom::new().score(&" ".repeat(1 << 20)), &plain, "past a limit");

    let (attention, given) =
        (Attention::new().custom(score), OutputGradients::new(noise(&[4, 4], 1)));
    assert_refused(
        full_engine().gradients_blocking(&attention, &plain, &given, &[Input::Q]),
        "the custom derivative",
    );
    assert_refused(
        reference::attend(&attention, &plain),
        "the custom score: expected a device, or a twin",
    );
}
