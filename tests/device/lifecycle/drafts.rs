//! Drafts that came in several steps are taken back, where a cache keeps only recent keys.

use ndarray::Array4;
use wgpu_attention::{Outputs, Paging};

use super::{Model, SIZE, Way, assert_near, means};
use crate::support::assert_refused;

const LEFT: usize = 3;
const DRAFTS: usize = 5;

#[test]
fn under_a_window_and_in_a_ring() {
    for way in [Way::Layer, Way::Attention] {
        let model = Model::new(way, Some(LEFT));
        let mut paged = model.paged(Paging::new(6, 2).window(LEFT, 0).drafts(DRAFTS));
        let (own, mut ring) = (paged.add().unwrap(), model.flat(1, LEFT + DRAFTS, true));
        let (mut tokens, mut next) = (Vec::new(), 0.0);
        for accepted in [5, 0, 2, 5, 0, 1, 4, 0] {
            for _ in 0..DRAFTS {
                next += 1.0;
                tokens.push(next);
                let expected = means(&tokens, 1, Some(LEFT));
                assert_near(&model.run(model.paged_step(&mut paged, own, &[next])), &expected);
                assert_near(&model.run(model.flat_step(&mut ring, &[next])), &expected);
            }
            tokens.truncate(tokens.len() - DRAFTS + accepted);
            paged.truncate(own, tokens.len()).unwrap();
            ring.truncate(&[tokens.len() as u64]).unwrap();
        }
        // One more than there was room for.
        ring.truncate(&[tokens.len() as u64 - 1]).unwrap();
        assert_refused(model.flat_step(&mut ring, &[0.0]), "only keys that the ring still holds");
        assert_refused(paged.truncate(own, tokens.len() - 3), "Paging::drafts keeps more");
    }
}

#[test]
fn an_item_that_has_ended_after_rejected_drafts_holds_up_no_other() {
    let model = Model::new(Way::Attention, Some(LEFT));
    let (engine, mut ring) = (&model.engine, model.flat(2, LEFT + DRAFTS, true));
    for _ in 0..3 {
        model.run(model.flat_step(&mut ring, &[1.0; 2 * DRAFTS]));
    }
    ring.truncate(&[11, 15]).unwrap();
    let x = engine.upload(Array4::<f32>::ones((2, 1, DRAFTS, SIZE))).unwrap();
    let (append, y) =
        (ring.append_last(&x, &x, &[0, DRAFTS]).unwrap(), engine.allocate(*x.layout()).unwrap());
    let attention = engine.record(&model.attention, &ring.inputs(&x), &Outputs::new(y.clone()));
    assert_near(&model.run(attention.map(|own| (append.then(own), y)))[DRAFTS..], &[1.0; DRAFTS]);
}
