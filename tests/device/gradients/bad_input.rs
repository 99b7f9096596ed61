//! What a backward pass refuses.

use wgpu_attention::{
    Attention, Element, Gradients, Input, Layout, Layouts, OutputGradients, Outputs, Tensor,
};

use crate::support::{assert_refused, full_engine, self_attention};

const SHAPE: [usize; 4] = [1, 2, 10, 8];

fn floats<const RANK: usize>(shape: [usize; RANK]) -> Layout {
    Layout::new(Element::F32, shape)
}

#[test]
fn tensors_that_do_not_fit_the_call() {
    let (x, statistics) = (floats(SHAPE), floats([1, 2, 10, 2]));
    let inputs = Layouts::new(x, x, x).with(Input::KeyMask, floats([10]));
    let (saved, given) = (Outputs::new(x).with_statistics(statistics), OutputGradients::new(x));
    let of = |input, layout: Layout| Gradients::new().with(input, layout);
    let refused = |outputs: &_, given: &_, gradients: Gradients<Layout>, message| {
        assert_refused(
            full_engine().plan_backward(&Attention::new(), &inputs, outputs, given, &gradients),
            message,
        );
    };
    refused(
        &Outputs::new(x).with_lse(floats([2, 10])),
        &given,
        of(Input::Q, x),
        "statistics: expected those",
    );
    let of_other_rows = Outputs::new(x).with_statistics(floats([2, 9, 2]));
    refused(&of_other_rows, &given, of(Input::Q, x), "shape for statistics");
    let in_half = Outputs::new(x).with_statistics(Layout::new(Element::F16, [2, 10, 2]));
    refused(&in_half, &given, of(Input::Q, x), "type for statistics");
    refused(
        &saved,
        &OutputGradients::new(floats([10, 2, 8])),
        of(Input::Q, x),
        "shape for grad_output",
    );
    refused(
        &saved,
        &given.clone().with_lse(floats([2, 11])),
        of(Input::Q, x),
        "shape for grad_lse",
    );
    refused(&saved, &given, of(Input::K, floats([10, 8])), "shape for grad_k");
    refused(&saved, &given, of(Input::V, Layout::new(Element::U32, SHAPE)), "type for grad_v");
    refused(
        &saved,
        &given,
        of(Input::T5Table, floats([32, 2])),
        "grad_t5_table: expected the input",
    );
    refused(&saved, &given, of(Input::KeyMask, floats([10])), "a mask has no gradient");
}

#[test]
fn recordings_that_differ_from_their_plan() {
    let engine = &full_engine();
    let allocate = |layout| engine.allocate(layout).unwrap();
    let inputs = engine.upload_all(&self_attention(&SHAPE)).unwrap();
    let outputs =
        Outputs::new(allocate(floats(SHAPE))).with_statistics(allocate(floats([2, 10, 2])));
    let (given, gradient) =
        (OutputGradients::new(allocate(floats(SHAPE))), allocate(floats(SHAPE)));
    let of = |input, tensor: &Tensor| Gradients::new().with(input, tensor);
    let attention = Attention::new().dropout(0.1);
    let plan = engine
        .plan_backward(&attention, &inputs, &outputs, &given, &of(Input::V, &gradient))
        .unwrap();
    assert_refused(engine.record_saving(&attention, &inputs, &outputs), "dropout_seed");
    let (_, saved) = engine.record_saving(&attention, &inputs.dropout_seed(1), &outputs).unwrap();
    let refused =
        |gradients, message| assert_refused(plan.recording(&saved, &given, &gradients), message);
    refused(of(Input::K, &gradient), "grad_v: expected this tensor, as planned");
    refused(of(Input::V, &allocate(Layout::new(Element::F16, SHAPE))), "type for grad_v");
    refused(of(Input::V, given.output()), "grad_v: expected no overlap with grad_output");
    let repeating = gradient.with_layout(Layout::strided(Element::F32, SHAPE, [0, 0, 8, 1]));
    refused(of(Input::V, &repeating), "a place of its own");
}

#[test]
fn dropout_with_no_seed_or_a_rate_out_of_range() {
    let arrays = self_attention(&SHAPE);
    assert_refused(
        full_engine().attend_blocking(&Attention::new().dropout(0.5), &arrays),
        "dropout_seed",
    );
    for rate in [-0.1, 1.0, 10.0, f32::NAN] {
        let outcome = full_engine()
            .attend_blocking(&Attention::new().dropout(rate), &arrays.clone().dropout_seed(1));
        assert_refused(outcome, "the dropout rate");
    }
}
