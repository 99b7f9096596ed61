//! The caller's own functions of a pair, in WGSL, with their twins for the reference.

use std::sync::Arc;

use super::{Closure, Input};
use crate::error::{Error, Result};

/// Of a score, an item, a head, `i` and `j`.
pub(crate) type ScoreTwin = Closure<dyn Fn(f64, i64, i64, i64, i64) -> f64 + Send + Sync>;
pub(crate) type VisibleTwin = Closure<dyn Fn(i64, i64, i64, i64) -> bool + Send + Sync>;

/// The caller's own score and visibility functions. Each is given as the body of a WGSL function.
///
/// `item`, `head` and the positions `i` and `j` are those of the whole call. What a function returns
/// for a hidden pair has no effect. The text is checked when a call is planned.
///
/// ```
/// use wgpu_attention::{Attention, Custom, Input};
///
/// let forgetting = Custom::new()
///     .tensor("gate", Input::User0)
///     .score("return score + user_gate(item, head, i) - user_gate(item, head, j);")
///     .derivative("return 1.0;");
/// let attention = Attention::new().causal(true).custom(forgetting);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Custom {
    pub(crate) score: Option<Arc<str>>,
    pub(crate) derivative: Option<Arc<str>>,
    pub(crate) visible: Option<Arc<str>>,
    pub(crate) tensors: Vec<(Arc<str>, Input)>,
    pub(crate) score_twin: Option<ScoreTwin>,
    pub(crate) derivative_twin: Option<ScoreTwin>,
    pub(crate) visible_twin: Option<VisibleTwin>,
}

impl Custom {
    /// No function yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The body of `fn(score: f32, item: i32, head: i32, i: i32, j: i32) -> f32`. It takes the score
    /// with every built-in term, and returns the one to use. At or below -1e30, that hides the pair.
    pub fn score(self, body: &str) -> Self {
        Self { score: Some(body.into()), ..self }
    }

    /// The slope of [`score`](Self::score) by its argument `score`, with the same arguments. A backward
    /// pass needs it.
    pub fn derivative(self, body: &str) -> Self {
        Self { derivative: Some(body.into()), ..self }
    }

    /// The body of `fn(item: i32, head: i32, i: i32, j: i32) -> bool`. It hides further keys, as
    /// `causal` does, and blocks that it hides wholly are skipped.
    pub fn visible(self, body: &str) -> Self {
        Self { visible: Some(body.into()), ..self }
    }

    /// Lets the functions read one of the inputs [`Input::User0`] to [`Input::User7`] as
    /// `user_<name>(a, b, …) -> f32`, with an `i32` for each of its axes, clamped to that axis.
    ///
    /// Integers and flags can also be read as `int_<name>(a, b, …) -> i32`. No integer is read as
    /// another number: host arrays that have such a one are refused, and on the device the pair's
    /// score is NaN.
    pub fn tensor(mut self, name: &str, input: Input) -> Self {
        self.tensors.push((name.into(), input));
        self
    }

    /// What the [reference](crate::reference) computes in place of [`score`](Self::score).
    pub fn score_twin(
        self,
        twin: impl Fn(f64, i64, i64, i64, i64) -> f64 + Send + Sync + 'static,
    ) -> Self {
        Self { score_twin: Some(Closure(Arc::new(twin))), ..self }
    }

    /// What the reference computes in place of [`derivative`](Self::derivative).
    pub fn derivative_twin(
        self,
        twin: impl Fn(f64, i64, i64, i64, i64) -> f64 + Send + Sync + 'static,
    ) -> Self {
        Self { derivative_twin: Some(Closure(Arc::new(twin))), ..self }
    }

    /// What the reference computes in place of [`visible`](Self::visible).
    pub fn visible_twin(
        self,
        twin: impl Fn(i64, i64, i64, i64) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { visible_twin: Some(Closure(Arc::new(twin))), ..self }
    }

    /// Refuses gradients through a score function that has no derivative.
    pub(crate) fn check_derivative(&self) -> Result<()> {
        if self.score.is_some() && self.derivative.is_none() {
            return Err(Error::presence(
                "the custom derivative",
                "one, for gradients through the custom score",
                "none",
            ));
        }
        Ok(())
    }

    /// Each function's name, its text, and whether it has a twin.
    pub(crate) fn functions(&self) -> [(&'static str, Option<&str>, bool); 3] {
        [
            ("score", self.score.as_deref(), self.score_twin.is_some()),
            ("derivative", self.derivative.as_deref(), self.derivative_twin.is_some()),
            ("visible", self.visible.as_deref(), self.visible_twin.is_some()),
        ]
    }
}
