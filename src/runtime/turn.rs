//! Commands that are right only at one place among all others, such as those that append to a cache.

use std::fmt::Debug;
use std::sync::Arc;

use super::Commands;
use crate::error::Result;

/// Is asked before its commands go into an encoder, and is told how that went.
pub(crate) trait Turn: Debug + Send + Sync {
    /// Refuses commands that are out of order. `holder` lives until all of them have been encoded.
    fn take(&self, _holder: &Arc<()>) -> Result<()>;

    /// Follows each `take` that succeeded.
    fn end(&self, _: Outcome) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// No dispatch was encoded.
    Unused,
    /// Some may have been.
    CutShort,
    Encoded,
}

/// The turns of commands that are being encoded. They end when this is dropped.
#[derive(Debug)]
pub(super) struct Taken {
    turns: Vec<Arc<dyn Turn>>,
    holder: Arc<()>,
    pub(super) outcome: Outcome,
}

impl Commands {
    pub(crate) fn in_turn(mut self, turn: Arc<dyn Turn>) -> Self {
        self.turns.push(turn);
        self
    }

    pub(super) fn take_turns(&self) -> Result<Taken> {
        let mut taken = Taken { turns: Vec::new(), holder: Arc::new(()), outcome: Outcome::Unused };
        for turn in &self.turns {
            turn.take(&taken.holder)?;
            taken.turns.push(turn.clone());
        }
        Ok(taken)
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.turns.iter().rev().for_each(|turn| turn.end(self.outcome));
    }
}
