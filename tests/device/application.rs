//! The engine as a guest on an application's device.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use pollster::block_on;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, Error, Input, Layout, Outputs, Pattern, Plan, Position,
    Recording, Slices, Tensor, Tensors, reference, wgpu,
};

use crate::support::{assert_close, assert_right, full_engine, noise, open_with, self_attention};

const SHAPE: [usize; 4] = [1, 2, 48, 16];

/// A planned call on arrays of its own.
struct Job {
    attention: Attention,
    arrays: Arrays<'static>,
    inputs: Tensors,
    outputs: Outputs<Tensor>,
    plan: Plan,
}

impl Job {
    fn new(engine: &Engine, attention: Attention) -> Self {
        let arrays = self_attention(&SHAPE);
        let inputs = engine.upload_all(&arrays).unwrap();
        let outputs = Outputs::new(engine.upload(noise(&SHAPE, 0).mapv(|_| f32::NAN)).unwrap());
        let plan = engine.plan(&attention, &inputs, &outputs).unwrap();
        Self { attention, arrays, inputs, outputs, plan }
    }

    fn recording(&self) -> Result<Recording, Error> {
        self.plan.recording(&self.inputs, &self.outputs)
    }

    #[track_caller]
    fn assert_done(&self, engine: &Engine) {
        let expected = reference::attend(&self.attention, &self.arrays).unwrap().output.into_dyn();
        assert_close(
            "output",
            &block_on(engine.download(self.outputs.output())).unwrap(),
            &expected,
            5e-5,
        );
    }
}

fn submit(engine: &Engine, record: impl FnOnce(&mut wgpu::CommandEncoder)) {
    let mut encoder = engine.device().create_command_encoder(&Default::default());
    record(&mut encoder);
    engine.queue().submit([encoder.finish()]);
}

#[test]
fn two_calls_and_a_pass_of_the_applications_share_an_encoder() {
    let engine = &full_engine();
    let first = Job::new(engine, Attention::new().causal(true).position(Position::alibi()));
    let second = Job::new(engine, Attention::new().pattern(Pattern::window(3, 5)).scale(0.5));
    let (device, values) = (engine.device(), noise(&[64], 9));
    let own = engine.upload(&values).unwrap();
    let relu = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        module: &device.create_shader_module(wgpu::include_wgsl!("../../examples/relu.wgsl")),
        entry_point: Some("main"),
        layout: None,
        cache: None,
        compilation_options: Default::default(),
    });
    let entries =
        &[wgpu::BindGroupEntry { binding: 0, resource: own.buffer().as_entire_binding() }];
    let layout = &relu.get_bind_group_layout(0);
    let bindings =
        device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });

    submit(engine, |encoder| {
        first.plan.encode(encoder, &first.inputs, &first.outputs).unwrap();
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&relu);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        drop(pass);
        second.plan.encode(encoder, &second.inputs, &second.outputs).unwrap();
    });
    first.assert_done(engine);
    second.assert_done(engine);
    assert_eq!(block_on(engine.download(&own)).unwrap(), values.mapv(|value| value.max(0.0)));
}

#[test]
fn other_calls_can_run_between_slices() {
    let engine = full_engine().with_slice_budget(20_000);
    let sliced = Job::new(&engine, Attention::new());
    let other = Job::new(&engine, Attention::new().causal(true));
    let mut slices = sliced.recording().unwrap().slices().unwrap();
    let mut shares = vec![slices.progress()];
    while !slices.is_done() {
        submit(&engine, |encoder| {
            slices.encode_next(encoder).unwrap();
            other.recording().unwrap().encode(encoder).unwrap();
        });
        shares.push(slices.progress());
    }
    assert!(shares.len() > 5 && shares.is_sorted_by(|a, b| a < b), "{shares:?}");
    assert_eq!((shares[0], shares[shares.len() - 1]), (0.0, 1.0));
    sliced.assert_done(&engine);
    other.assert_done(&engine);
}

#[test]
fn ndarray_calls_report_progress_and_a_budget_of_zero_still_ends() {
    let shares = Arc::new(Mutex::new(Vec::new()));
    let seen = shares.clone();
    let engine = full_engine()
        .with_slice_budget(0)
        .with_progress(move |share| seen.lock().unwrap().push(share));
    assert_right(&engine, &Attention::new(), &self_attention(&SHAPE));
    let shares = shares.lock().unwrap();
    assert!(shares.len() > 5 && shares.is_sorted() && shares.last() == Some(&1.0), "{shares:?}");
}

#[test]
fn threads_share_an_engine_and_a_plan() {
    let engine = &full_engine();
    let shared = Job::new(engine, Attention::new().causal(true));
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let shared = &shared;
            scope.spawn(move || {
                for round in 0..10 {
                    let arrays = self_attention(&[1, 2, 20 + 10 * thread + round, 16]);
                    assert_right(
                        engine,
                        &Attention::new().pattern(Pattern::window(thread, round)),
                        &arrays,
                    );
                    let expected = reference::attend(&shared.attention, &arrays).unwrap().output;
                    let outputs = Outputs::new(engine.upload(expected.mapv(|_| f32::NAN)).unwrap());
                    let inputs = engine.upload_all(&arrays).unwrap();
                    submit(engine, |encoder| {
                        shared.plan.encode(encoder, &inputs, &outputs).unwrap()
                    });
                    let found = block_on(engine.download(outputs.output())).unwrap();
                    assert_close("output", &found, &expected.into_dyn(), 5e-5);
                }
            });
        }
    });
}

#[test]
fn handles_and_futures_can_move_between_threads() {
    fn lives_between_frames<T: Send + Sync + 'static>() {}
    lives_between_frames::<(Engine, Plan, Recording, Slices, Tensor, Attention, Error)>();

    let (engine, attention, arrays) = (full_engine(), Attention::new(), self_attention(&SHAPE));
    let pending = engine.attend(&attention, &arrays);
    let found = std::thread::scope(|scope| scope.spawn(|| block_on(pending)).join().unwrap());
    assert_eq!(found.unwrap().output.shape(), SHAPE);
}

#[test]
fn ten_thousand_calls_with_changing_lengths_stay_flat() {
    let engine = open_with(wgpu::Limits::default());
    let job =
        Job::new(&engine, Attention::new().pattern(Pattern::window(4, 0) | Pattern::random(2, 1)));
    let cut =
        |tensor: &Tensor, length| tensor.with_layout(tensor.layout().narrow(2, 0..length).unwrap());
    let run = |calls: usize| {
        for call in 0..calls {
            let (queries, keys) = (1 + call % 48, 1 + call % 47);
            let inputs = job
                .inputs
                .map(|input, tensor| cut(tensor, if input == Input::Q { queries } else { keys }));
            let outputs = Outputs::new(cut(job.outputs.output(), queries));
            block_on(engine.submit(&job.plan.recording(&inputs, &outputs).unwrap())).unwrap();
        }
        block_on(engine.submit(&job.recording().unwrap())).unwrap();
        // The report's allocated bytes include padding, which depends on where each buffer landed.
        let report = engine.device().generate_allocator_report();
        let allocated =
            report.map(|report| (report.allocations.len(), report.total_reserved_bytes));
        (engine.pipeline_count(), engine.scratch_bytes(), allocated)
    };
    let settled = run(48 * 47);
    assert_eq!(run(10_000), settled);
    job.assert_done(&engine);

    engine.release_scratch();
    assert_eq!(engine.scratch_bytes(), 0);
}

#[test]
fn new_global_tokens_and_seeds_compile_nothing() {
    let engine = open_with(wgpu::Limits::default());
    let pattern =
        |tokens: &[usize], seed| Pattern::global(tokens.to_vec()) | Pattern::random(3, seed);
    let layout = Layout::new(Element::F32, [4, 2048, 16]);
    let inputs = wgpu_attention::Layouts::new(layout, layout, layout);
    let counts = [(&[0][..], 1), (&[], 2), (&[5, 6, 7, 100, 200, 300, 400, 500, 600, 2047], 3)]
        .map(|(tokens, seed)| {
            engine
                .plan(
                    &Attention::new().pattern(pattern(tokens, seed)),
                    &inputs,
                    &Outputs::new(layout),
                )
                .unwrap();
            engine.pipeline_count()
        });
    assert_eq!(counts, [counts[0]; 3]);
}

#[test]
fn a_lost_device_gives_errors_and_the_applications_callbacks_stay() {
    let engine = open_with(wgpu::Limits::default());
    let (errors, losses) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (seen_errors, seen_losses) = (errors.clone(), losses.clone());
    engine
        .device()
        .on_uncaptured_error(Arc::new(move |_| _ = seen_errors.fetch_add(1, Ordering::SeqCst)));
    engine
        .device()
        .set_device_lost_callback(move |_, _| _ = seen_losses.fetch_add(1, Ordering::SeqCst));
    let job = Job::new(&engine, Attention::new());
    let recording = job.recording().unwrap();

    // The engine's own failure comes back as a value, and the application's reaches its handler.
    job.inputs.get(Input::K).unwrap().buffer().destroy();
    assert!(matches!(block_on(engine.submit(&recording)), Err(Error::Device(_))));
    assert_eq!(errors.load(Ordering::SeqCst), 0);
    let usage = wgpu::BufferUsages::empty();
    _ = engine.device().create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 4,
        usage,
        mapped_at_creation: false,
    });
    assert_eq!(errors.load(Ordering::SeqCst), 1);

    let job = Job::new(&engine, Attention::new());
    let recording = job.recording().unwrap();
    engine.device().destroy();
    let mut encoder = engine.device().create_command_encoder(&Default::default());
    let outcomes = [
        block_on(engine.submit(&recording)),
        recording.encode(&mut encoder),
        engine.attend_blocking(&job.attention, &job.arrays).map(drop),
        engine.plan(&Attention::new().softcap(2.0), &job.inputs, &job.outputs).map(drop),
        engine.upload(noise(&[4], 1)).map(drop),
        block_on(engine.download(job.outputs.output())).map(drop),
    ];
    for outcome in outcomes {
        assert!(matches!(outcome, Err(Error::Device(_))), "{outcome:?}");
    }
    _ = engine.device().poll(wgpu::PollType::wait_indefinitely());
    assert_eq!(losses.load(Ordering::SeqCst), 1);
}
