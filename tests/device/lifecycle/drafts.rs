//! Drafts that came in several steps are taken back, where a cache keeps only recent keys.

use wgpu_attention::Paging;

use super::{Model, Way, assert_near, means};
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
