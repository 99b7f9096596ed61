//! Has the browser check the caller's own WGSL, so that a page needs no compiler of ours.
//!
//! Planning wants an answer at once, and the browser gives one later. So a question that is new fails
//! the plan, which is made again once it has been answered.

use web_sys::{GpuCompilationMessageType, GpuShaderModuleDescriptor};

use super::device::Connection;
use super::failed;
use crate::error::Result;
use crate::runtime::Mistake;

#[derive(Default)]
pub(super) struct Checks {
    answers: Vec<(String, Result<(), Mistake>)>,
    question: Option<String>,
}

impl Checks {
    pub(super) fn ask(&mut self, source: &str) -> Result<(), Mistake> {
        if let Some((_, answer)) = self.answers.iter().find(|(known, _)| known == source) {
            return answer.clone();
        }
        self.question = Some(source.into());
        Err(Mistake { line: None, message: "text that is planned outside Engine::prepare".into() })
    }

    /// Returns whether there was a question.
    pub(super) async fn answer(&mut self, connection: &Connection) -> Result<bool> {
        let Some(source) = self.question.take() else { return Ok(false) };
        let descriptor = GpuShaderModuleDescriptor::new(&source);
        // The scopes keep a mistake from the page's handler.
        let (module, _) = connection.scoped(|| connection.device.create_shader_module(&descriptor));
        let messages = module.get_compilation_info().await.map_err(failed)?.messages();
        let error = messages.iter().find(|own| own.type_() == GpuCompilationMessageType::Error);
        let mistake = error.map(|error| Mistake {
            line: Some(error.line_num() as usize),
            // Lists of overloads may follow.
            message: error.message().lines().next().unwrap_or_default().into(),
        });
        self.answers.push((source, mistake.map_or(Ok(()), Err)));
        Ok(true)
    }
}

impl Connection {
    pub(super) fn with_checks<T>(&self, checks: &mut Checks, work: impl FnOnce() -> T) -> T {
        self.checks.replace(std::mem::take(checks));
        let result = work();
        *checks = self.checks.take();
        result
    }
}
