//! One test for each mistake. The pools start full of 777 from a sequence that has gone, and all
//! other tokens are 1.

use wgpu_attention::Element::F32;
use wgpu_attention::{Error, KvCache, Layout, Lengths, Outputs, PagedCache, Paging, Sequence};

use super::{Model, SIZE, Way, assert_nan, assert_near};
use crate::support::assert_refused;

const STALE: [f32; 16] = [777.0; 16];

/// With a new sequence.
fn used_pool(model: &Model) -> (PagedCache, Sequence) {
    let mut cache = model.paged(Paging::new(4, 4));
    let gone = cache.add().unwrap();
    model.run(model.paged_step(&mut cache, gone, &STALE));
    cache.remove(gone).unwrap();
    let sequence = cache.add().unwrap();
    (cache, sequence)
}

fn used_cache(model: &Model) -> KvCache {
    let mut cache = model.flat(1, 16, false);
    model.run(model.flat_step(&mut cache, &STALE));
    cache.reset();
    cache
}

#[test]
fn dropped_recordings_are_taken_back_with_all_later_ones() {
    for model in Model::each() {
        let (mut cache, own) = used_pool(&model);
        let [first, second] =
            [5, 3].map(|count| model.paged_step(&mut cache, own, &vec![1.0; count]).unwrap());
        let fork = cache.fork(own).unwrap();
        assert_eq!(cache.length(fork), Ok(8));
        drop(first);
        assert_eq!((cache.length(own), cache.length(fork), cache.free_pages()), (Ok(0), Ok(0), 4));
        assert_refused(model.engine.submit_blocking(&second.0), "or taken back");
        assert_near(&model.run(model.paged_step(&mut cache, fork, &[1.0])), &[1.0]);

        let mut cache = used_cache(&model);
        let [first, second] =
            [5, 3].map(|count| model.flat_step(&mut cache, &vec![1.0; count]).unwrap());
        assert_refused(model.engine.submit_blocking(&second.0), "before an earlier step");
        drop(second);
        assert_eq!(cache.lengths(), [5]);
        assert_near(&model.run(Ok(first)), &[1.0; 5]);
        assert_near(&model.run(model.flat_step(&mut cache, &[1.0])), &[1.0]);
    }
}

#[test]
fn a_fork_whose_step_never_ran_returns_to_the_shared_page() {
    for (model, drops_encoder) in
        Model::each().iter().flat_map(|model| [(model, false), (model, true)])
    {
        let (mut cache, own) = used_pool(model);
        model.run(model.paged_step(&mut cache, own, &[1.0; 3]));
        let fork = cache.fork(own).unwrap();
        let (recording, _) = model.paged_step(&mut cache, fork, &[1.0; 2]).unwrap();
        drop((drops_encoder.then(|| model.encoded(&recording)), recording));
        cache.truncate(fork, 2).unwrap();
        assert_near(&model.run(model.paged_step(&mut cache, fork, &[1.0])), &[1.0]);
    }
}

#[test]
fn a_begin_that_fails_leaves_the_step_before() {
    let model = Model::new(Way::Attention, None);
    let (mut cache, own) = used_pool(&model);
    let step = model.paged_step(&mut cache, own, &[3.0]);
    assert!(matches!(cache.begin(&[(own, 16)]), Err(Error::Limit(_))));
    model.run(step);
    assert_near(&model.run(model.paged_step(&mut cache, own, &[1.0])), &[2.0]);
}

#[test]
fn a_dropped_encoder_gives_nan_until_its_tokens_are_truncated() {
    for model in Model::each() {
        let (mut cache, own) = used_pool(&model);
        model.run(model.paged_step(&mut cache, own, &[1.0; 2]));
        drop(model.encoded(&model.paged_step(&mut cache, own, &[1.0; 7]).unwrap().0));
        assert_refused(cache.save_blocking(own), "keys that the device lacks");
        for _ in 0..2 {
            assert_nan(&model.run(model.paged_step(&mut cache, own, &[1.0])));
        }
        cache.truncate(own, 2).unwrap();
        assert_near(&model.run(model.paged_step(&mut cache, own, &[1.0])), &[1.0]);

        let mut cache = used_cache(&model);
        drop(model.encoded(&model.flat_step(&mut cache, &[1.0; 7]).unwrap().0));
        assert_nan(&model.run(model.flat_step(&mut cache, &[1.0])));
        cache.truncate(&[0]).unwrap();
        assert_near(&model.run(model.flat_step(&mut cache, &[1.0])), &[1.0]);
    }
}

#[test]
fn a_step_runs_once_and_a_late_one_touches_nothing() {
    for model in Model::each() {
        let (mut cache, gone) = used_pool(&model);
        let (recording, late_output) = model.paged_step(&mut cache, gone, &STALE).unwrap();
        let late = model.encoded(&recording);
        assert_refused(model.engine.submit_blocking(&recording), "encoded already");
        cache.remove(gone).unwrap();
        let own = cache.add().unwrap();
        model.run(model.paged_step(&mut cache, own, &[1.0; 9]));
        model.engine.queue().submit([late]);
        assert_nan(&model.read(&late_output));
        assert_near(&model.run(model.paged_step(&mut cache, own, &[1.0])), &[1.0]);
    }
}

#[test]
fn several_steps_can_precede_one_submit() {
    for model in Model::each() {
        let (mut cache, own) = used_pool(&model);
        let [first, second, third] =
            [1.0, 3.0, 5.0].map(|token| model.paged_step(&mut cache, own, &[token]).unwrap());
        let buffers = [model.encoded(&first.0.then(second.0)), model.encoded(&third.0)];
        model.engine.queue().submit(buffers);
        assert_near(
            &[&first.1, &second.1, &third.1].map(|output| model.read(output)[0]),
            &[1.0, 2.0, 3.0],
        );
    }
}

#[test]
fn slices_that_stop_early_take_their_step_back_and_keep_others_out_meanwhile() {
    for model in Model::each() {
        let model = Model { engine: model.engine.with_slice_budget(1), ..model };
        let mut cache = used_cache(&model);
        let [first, second] =
            [9, 1].map(|count| model.flat_step(&mut cache, &vec![1.0; count]).unwrap());
        let mut slices = first.0.slices().unwrap();
        slices
            .encode_next(&mut model.engine.device().create_command_encoder(&Default::default()))
            .unwrap();
        assert_refused(model.engine.submit_blocking(&second.0), "between the slices");
        drop(slices);
        assert_eq!(cache.lengths(), [0]);
        assert_near(&model.run(model.flat_step(&mut cache, &[1.0])), &[1.0]);
    }
}

#[test]
fn a_layer_that_was_left_out_is_noticed() {
    let model = Model::new(Way::Layer, None);
    let mut cache = model.paged(Paging::new(4, 4).layers(2));
    let own = cache.add().unwrap();
    model.run(model.paged_step(&mut cache, own, &[1.0; 3]));
    assert_refused(cache.begin(&[(own, 1)]), "lacks those from 0 on");
    cache.truncate(own, 0).unwrap();
    cache.begin(&[(own, 1)]).unwrap();
}

#[test]
fn a_sequence_is_saved_and_loaded_only_by_work_that_ran() {
    let model = Model::new(Way::Attention, None);
    let (mut cache, own) = used_pool(&model);
    let step = model.paged_step(&mut cache, own, &[1.0; 3]);
    assert_refused(cache.save_blocking(own), "steps have all been submitted");
    model.run(step);
    let bytes = cache.save_blocking(own).unwrap();

    let (ignored, _) = cache.load(&bytes).unwrap();
    assert_refused(cache.begin(&[(ignored, 1)]), "a recording was left out");
    assert_refused(cache.save_blocking(ignored), "a recording was left out");
    let (unsubmitted, recording) = cache.load(&bytes).unwrap();
    drop(model.encoded(&recording));
    assert_nan(&model.run(model.paged_step(&mut cache, unsubmitted, &[1.0])));
}

#[test]
fn inputs_serve_only_their_own_step() {
    let model = Model::new(Way::Attention, None);
    let (engine, (mut cache, gone)) = (&model.engine, used_pool(&model));
    let [q, output] = [(); 2].map(|()| engine.allocate(Layout::new(F32, [1, 1, SIZE])).unwrap());
    let attend =
        |inputs: &_| engine.record(&model.attention, inputs, &Outputs::new(output.clone()));

    let step = model.paged_step(&mut cache, gone, &[1.0]);
    let inputs = cache.inputs(0, &q).unwrap();
    assert_refused(engine.submit_blocking(&attend(&inputs).unwrap()), "has not been encoded");
    model.run(step);
    assert_refused(
        attend(&inputs.clone().lengths(Lengths::packed([0, 1], [4]))),
        "the cache's own lengths",
    );
    let late = model.encoded(&attend(&inputs).unwrap());

    cache.remove(gone).unwrap();
    let own = cache.add().unwrap();
    model.run(model.paged_step(&mut cache, own, &[777.0]));
    assert_refused(engine.submit_blocking(&attend(&inputs).unwrap()), "an earlier step");
    engine.queue().submit([late]);
    assert_nan(&model.read(&output));
}

#[test]
fn any_slice_of_a_step_may_be_lost() {
    for model in Model::each() {
        let sliced = Model {
            engine: model.engine.with_slice_budget(1),
            attention: model.attention.clone(),
            ..model
        };
        for lost in 0.. {
            let (mut cache, parent) = used_pool(&sliced);
            sliced.run(sliced.paged_step(&mut cache, parent, &[1.0; 3]));
            let own = cache.fork(parent).unwrap();
            let (recording, output) = sliced.paged_step(&mut cache, own, &[1.0; 6]).unwrap();
            let (mut slices, mut count) = (recording.slices().unwrap(), 0);
            while !slices.is_done() {
                let mut encoder = model.engine.device().create_command_encoder(&Default::default());
                slices.encode_next(&mut encoder).unwrap();
                model.engine.queue().submit((count != lost).then(|| encoder.finish()));
                count += 1;
            }
            let found =
                [sliced.read(&output), sliced.run(sliced.paged_step(&mut cache, own, &[1.0]))]
                    .concat();
            assert!(
                found.iter().all(|number| number.is_nan() || *number < 1.001),
                "{found:?} without slice {lost}"
            );
            if lost == count {
                assert_near(&found, &[1.0; 7]);
                break;
            }
        }
    }
}

#[test]
fn a_copy_that_has_gone_its_own_way_never_returns_to_the_shared_page() {
    let model = Model::new(Way::Attention, None);
    let mut cache = model.paged(Paging::new(4, 16));
    let own = cache.add().unwrap();
    model.run(model.paged_step(&mut cache, own, &[1.0; 8]));
    let other = cache.fork(own).unwrap();
    let together = |cache: &mut PagedCache, count| {
        cache.begin(&[(own, count), (other, count)]).unwrap();
        model.run(model.paged_layer(cache, 0, &[vec![1.0; count], vec![777.0; count]].concat()));
    };
    together(&mut cache, 1);
    cache.truncate(other, 2).unwrap();
    model.run(model.paged_step(&mut cache, other, &[777.0; 2]));
    cache.truncate(own, 4).unwrap();
    together(&mut cache, 2);
    cache.truncate(own, 5).unwrap();
    assert_near(&model.run(model.paged_step(&mut cache, own, &[1.0])), &[1.0]);
}

#[test]
fn no_other_write_comes_within_a_batch() {
    let model = Model::new(Way::Attention, None);
    let (mut cache, own) = used_pool(&model);
    let bytes = cache.save_blocking(own).unwrap();
    cache.begin(&[(own, 1)]).unwrap();
    assert_refused(cache.load(&bytes), "every layer has appended");
    assert_refused(cache.keep_path(own, 0, &[]), "every layer has appended");
    assert_near(&model.run(model.paged_layer(&mut cache, 0, &[1.0])), &[1.0]);

    cache.begin(&[(own, 1)]).unwrap();
    cache.truncate(own, 1).unwrap();
    assert!(cache.load(&bytes).is_ok());
}
