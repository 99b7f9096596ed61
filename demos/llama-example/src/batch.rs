//! Chooses what each step runs: single tokens of answers, beside pieces of prompts.

use std::time::Instant;

use anyhow::Result;
use wgpu_attention::Sequence;

use crate::model::{Feed, Model, PAGE_SIZE, Room};
use crate::request::Request;
use crate::speed::Step;

/// A longer prompt takes several steps, so that the activations' memory stays bounded.
const MOST_ROWS: usize = 256;
/// Past these, a request waits until another has finished and given its pages back.
const MOST_SEQUENCES: usize = 64;
const MOST_PAGES: usize = 32_768 / PAGE_SIZE;

pub(crate) struct Batch<'a> {
    requests: Vec<Request<'a>>,
    room: Room,
    /// Requests start in order, and so many have.
    started: usize,
    /// Those that have started and not finished, oldest first.
    running: Vec<(usize, Sequence)>,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(requests: Vec<Request<'a>>) -> Self {
        let longest = requests.iter().map(Request::longest).max().unwrap_or(0);
        let all_pages: usize = requests.iter().map(most_pages).sum();
        let room = Room {
            rows: MOST_ROWS.min(requests.iter().map(|request| request.tokens().len()).sum()),
            sequences: MOST_SEQUENCES.min(requests.len()),
            longest,
            pages: MOST_PAGES.min(all_pages).max(longest.div_ceil(PAGE_SIZE)),
        };
        Self { requests, room, started: 0, running: Vec::new() }
    }

    pub(crate) fn requests(&self) -> &[Request<'a>] {
        &self.requests
    }

    pub(crate) fn room(&self) -> Room {
        self.room
    }

    pub(crate) fn is_done(&self) -> bool {
        self.running.is_empty() && self.started == self.requests.len()
    }

    pub(crate) fn step(&mut self, model: &mut Model) -> Result<Step> {
        let start = Instant::now();
        while self.has_room_for_next() {
            self.running.push((self.started, model.cache.add()?));
            self.started += 1;
        }
        let feeds = self.feeds(model)?;
        let is_decoding = feeds.iter().all(|feed| feed.tokens.len() == 1);
        let tokens = model.step(&feeds, is_decoding)?;

        // Only the last feed can stop short of its prompt's end, and so have no new token.
        for (&(index, _), &token) in self.running.iter().zip(&tokens) {
            self.requests[index].push(token);
        }
        for (_, sequence) in self.running.extract_if(.., |(at, _)| self.requests[*at].is_done()) {
            model.cache.remove(sequence)?;
        }
        Ok(Step { new_tokens: tokens.len(), is_decoding, time: start.elapsed() })
    }

    /// Each request counts with all the pages that it may come to need, so the pool never runs out.
    fn has_room_for_next(&self) -> bool {
        let promised: usize =
            self.running.iter().map(|&(index, _)| most_pages(&self.requests[index])).sum();
        let fits = |next| promised + most_pages(next) <= self.room.pages;
        self.running.len() < self.room.sequences
            && self.requests.get(self.started).is_some_and(fits)
    }

    /// The tokens that the cache lacks, of as many running requests as a step has rows for.
    fn feeds(&self, model: &Model) -> Result<Vec<Feed<'_>>> {
        let (mut feeds, mut free_rows) = (Vec::new(), self.room.rows);
        for &(index, sequence) in &self.running {
            if free_rows == 0 {
                break;
            }
            let unseen = &self.requests[index].tokens()[model.cache.length(sequence)?..];
            let (tokens, later) = unseen.split_at(unseen.len().min(free_rows));
            feeds.push(Feed { sequence, tokens, wants_next: later.is_empty() });
            free_rows -= tokens.len();
        }
        Ok(feeds)
    }
}

fn most_pages(request: &Request<'_>) -> usize {
    request.longest().div_ceil(PAGE_SIZE)
}
