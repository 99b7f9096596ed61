//! Tensors that must stay as some commands left them, until later commands have read them.
//!
//! Only the writes that are noted here are seen. The application's own are not.

use std::sync::{Arc, Mutex, Weak};

use super::{Commands, Named, Outcome, Runtime, Turn, View, lock};
use crate::error::{Error, Result};

pub(super) type Registry = Mutex<Vec<Weak<Intact>>>;

#[derive(Debug)]
pub(crate) struct Intact {
    tensors: Vec<(&'static str, View)>,
    state: Mutex<State>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Waiting,
    Ready,
    Overwritten(&'static str),
}

#[derive(Debug)]
struct Writes {
    registry: Arc<Registry>,
    written: Vec<View>,
    readied: Option<Arc<Intact>>,
    /// The states that the latest `take` changed.
    before: Mutex<Vec<(Arc<Intact>, State)>>,
}

impl Runtime {
    /// Notes that the commands write these tensors, and that they make `readied` ready.
    pub(crate) fn noting_writes(
        &self,
        commands: Commands,
        written: Vec<View>,
        readied: Option<Arc<Intact>>,
    ) -> Commands {
        let registry = self.shared.intact.clone();
        commands.in_turn(Arc::new(Writes { registry, written, readied, before: Mutex::default() }))
    }

    pub(crate) fn keep_intact<'a>(&self, tensors: impl Iterator<Item = Named<'a>>) -> Arc<Intact> {
        let tensors = tensors.map(|(name, view)| (name, view.clone())).collect();
        let intact = Arc::new(Intact { tensors, state: Mutex::new(State::Waiting) });
        let mut registry = lock(&self.shared.intact);
        registry.retain(|other| other.strong_count() > 0);
        registry.push(Arc::downgrade(&intact));
        intact
    }
}

impl Intact {
    /// For tensors that the application has filled itself.
    pub(crate) fn make_ready(&self) {
        *lock(&self.state) = State::Ready;
    }
}

/// That of the commands that read the tensors.
impl Turn for Intact {
    fn take(&self, _: &Arc<()>) -> Result<()> {
        let found = match *lock(&self.state) {
            State::Ready => return Ok(()),
            State::Waiting => "one that has not been encoded".into(),
            State::Overwritten(name) => format!("one whose {name} a later call has overwritten"),
        };
        Err(Error::order("saved", "a forward pass whose tensors are as it left them", found))
    }
}

impl Turn for Writes {
    fn take(&self, _: &Arc<()>) -> Result<()> {
        let others: Vec<_> = lock(&self.registry).iter().filter_map(Weak::upgrade).collect();
        let overwritten = others.into_iter().filter_map(|other| {
            let is_hit = |view: &View| self.written.iter().any(|own| own.may_overlap(view));
            let &(name, _) = other.tensors.iter().find(|(_, view)| is_hit(view))?;
            let is_ready = *lock(&other.state) == State::Ready;
            is_ready.then_some((other, State::Overwritten(name)))
        });
        let changes = overwritten.chain(self.readied.clone().map(|own| (own, State::Ready)));
        let before = changes.map(|(intact, state)| {
            let before = std::mem::replace(&mut *lock(&intact.state), state);
            (intact, before)
        });
        *lock(&self.before) = before.collect();
        Ok(())
    }

    fn end(&self, outcome: Outcome) {
        for (intact, state) in lock(&self.before).drain(..).rev() {
            if outcome == Outcome::Unused {
                *lock(&intact.state) = state;
            }
        }
        if let Some(own) = self.readied.as_ref().filter(|_| outcome == Outcome::CutShort) {
            *lock(&own.state) = State::Waiting;
        }
    }
}
