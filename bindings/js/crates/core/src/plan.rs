//! Plans of both passes, and calls with no plan in the caller's hands.

use js_common::{Outcome, chosen, presence};
use js_sys::Promise;
use wasm_bindgen::prelude::wasm_bindgen;
use wgpu_attention::web::Web;
use wgpu_attention::{Attention, Scores, handles};

use crate::call::{Call, Purpose};
use crate::engine::Engine;
use crate::work::Work;

/// A forward pass.
#[wasm_bindgen]
pub struct Plan {
    own: handles::Plan<Web>,
    attention: Attention,
}

/// A backward pass.
#[wasm_bindgen]
pub struct BackwardPlan(handles::BackwardPlan<Web>);

/// What one forward pass read and wrote.
#[wasm_bindgen]
pub struct Saved(pub(crate) handles::Saved<Web>);

#[wasm_bindgen]
impl Engine {
    /// Plans a forward pass.
    #[wasm_bindgen(unchecked_return_type = "Promise<Plan>")]
    pub fn plan(&self, call: Call) -> Promise {
        self.prepared(move |engine| {
            let mut tensors = call.tensors(engine, Purpose::Planning)?;
            let outputs = tensors.outputs()?;
            let call = call.read(engine, tensors, Purpose::Planning)?;
            let own = engine.own.plan(&call.attention, &call.inputs, &outputs)?;
            Ok(Plan { own, attention: call.attention })
        })
    }

    /// Plans a backward pass, from the tensors of both passes.
    #[wasm_bindgen(js_name = planBackward, unchecked_return_type = "Promise<BackwardPlan>")]
    pub fn plan_backward(&self, call: Call) -> Promise {
        self.prepared(move |engine| {
            let mut tensors = call.tensors(engine, Purpose::Planning)?;
            let (outputs, (given, wanted)) = (tensors.outputs()?, tensors.gradients(false)?);
            let call = call.read(engine, tensors, Purpose::Planning)?;
            let plan =
                engine.own.plan_backward(&call.attention, &call.inputs, &outputs, &given, &wanted);
            plan.map(BackwardPlan)
        })
    }

    /// Records a forward pass on one of the engine's recent plans.
    #[wasm_bindgen(unchecked_return_type = "Promise<Work>")]
    pub fn record(&self, call: Call) -> Promise {
        self.prepared(move |engine| {
            let mut tensors = call.tensors(engine, Purpose::Recording)?;
            let outputs = tensors.outputs()?;
            let call = call.read(engine, tensors, Purpose::Recording)?;
            if outputs.statistics().is_none() {
                return Ok(Work::new(
                    engine.own.record(&call.attention, &call.inputs, &outputs)?,
                    None,
                ));
            }
            let (recording, saved) =
                engine.own.record_saving(&call.attention, &call.inputs, &outputs)?;
            Ok(Work::new(recording, Some(saved)))
        })
    }

    /// The same for a backward pass.
    #[wasm_bindgen(js_name = recordBackward, unchecked_return_type = "Promise<Work>")]
    pub fn record_backward(&self, saved: &Saved, call: Call) -> Promise {
        let saved = saved.0.clone();
        self.prepared(move |engine| {
            let (given, wanted) = call.tensors(engine, Purpose::Recording)?.gradients(false)?;
            Ok(Work::new(engine.own.record_backward(&saved, &given, &wanted)?, None))
        })
    }

    /// Records the choice of the keys that rank highest `by` some kind of score.
    pub fn select(&self, call: Call, by: &str) -> Outcome<Work> {
        let mut tensors = call.tensors(self, Purpose::Recording)?;
        let selected = tensors.required("selected")?;
        let kinds = [
            ("scores", Scores::Given(())),
            ("indexer", Scores::Indexer(())),
            ("mean_keys", Scores::MeanKeys),
            ("key_bounds", Scores::KeyBounds),
        ];
        let scores = match chosen("by", by, &kinds)? {
            Scores::Given(()) => Scores::Given(tensors.required("scores")?),
            Scores::Indexer(()) => Scores::Indexer(tensors.required("weights")?),
            Scores::MeanKeys => Scores::MeanKeys,
            _ => Scores::KeyBounds,
        };
        let call = call.read(self, tensors, Purpose::Recording)?;
        let recording = self.own.select(&call.attention, &call.inputs, &scores, &selected)?;
        Ok(Work::new(call.after_append(recording), None))
    }

    /// Records only the append of a call.
    pub fn append(&self, call: Call) -> Outcome<Work> {
        let mut tensors = call.tensors(self, Purpose::Recording)?;
        let append = call.append(&mut tensors, Purpose::Recording)?;
        tensors.check_none_left()?;
        Ok(Work::new(append.ok_or_else(|| presence("k", "keys to append", "none"))?, None))
    }
}

#[wasm_bindgen]
impl Plan {
    /// Records it on these tensors.
    pub fn record(&self, engine: &Engine, call: Call) -> Outcome<Work> {
        let mut tensors = call.tensors(engine, Purpose::Recording)?;
        let outputs = tensors.outputs()?;
        let call = call.read(engine, tensors, Purpose::Recording)?;
        if call.attention != self.attention {
            let names = "mask, block_mask, alibi_slopes, global_mask and user_ tensors";
            return Err(presence(names, "those that were planned", "others").into());
        }
        let (recording, saved) = match outputs.statistics() {
            Some(_) => {
                self.own.saving(&call.inputs, &outputs).map(|(own, saved)| (own, Some(saved)))?
            }
            None => (self.own.recording(&call.inputs, &outputs)?, None),
        };
        Ok(Work::new(call.after_append(recording), saved))
    }

    /// The families of the kernels that run.
    pub fn tiles(&self) -> Vec<String> {
        self.own.tiles().into_iter().map(Into::into).collect()
    }
}

#[wasm_bindgen]
impl BackwardPlan {
    /// Records it after a forward pass.
    pub fn record(&self, engine: &Engine, saved: &Saved, call: Call, adds: bool) -> Outcome<Work> {
        let mut tensors = call.tensors(engine, Purpose::Recording)?;
        let (given, wanted) = tensors.gradients(adds)?;
        tensors.check_none_left()?;
        Ok(Work::new(self.0.recording(&saved.0, &given, &wanted)?, None))
    }
}
