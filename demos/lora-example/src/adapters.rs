//! The parameters that are trained: their start, their optimiser, and their files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use example_support::{Operation, Shader};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use wgpu_attention::ndarray::{Array2, ArrayD};
use wgpu_attention::wgpu::include_wgsl;
use wgpu_attention::{Element, Engine, Layout, Recording, Tensor};

use crate::attention::MODULES;
use crate::stage::Variable;

/// The files that PEFT loads.
pub const ADAPTER_FILES: [&str; 2] = ["adapter_model.safetensors", "adapter_config.json"];

/// PEFT's `lora_alpha / r`.
pub(crate) const SCALE: f32 = 2.0;

/// The two matrices of LoRA, for each projection of each attention layer.
pub struct Adapters {
    engine: Engine,
    pub(crate) rank: usize,
    random: fastrand::Rng,
    /// The learning rate, and the number of the step.
    schedule: Tensor,
    steps: u32,
    /// By PEFT's names, each with its step of Adam.
    matrices: BTreeMap<String, (Variable, Operation)>,
    /// By the number of columns.
    optimisers: BTreeMap<usize, Shader>,
}

impl Adapters {
    pub(crate) fn new(engine: &Engine, rank: usize) -> Result<Self> {
        let schedule = engine.allocate(Layout::new(Element::F32, [2]))?;
        let (random, (matrices, optimisers)) = (fastrand::Rng::with_seed(0), Default::default());
        Ok(Self { engine: engine.clone(), rank, random, schedule, steps: 0, matrices, optimisers })
    }

    /// Starts a module's matrices as PEFT does, so that at first they change nothing.
    pub(crate) fn add(
        &mut self,
        module: &str,
        [outputs, inputs]: [usize; 2],
    ) -> Result<[Variable; 2]> {
        let draw = || (2.0 * self.random.f32() - 1.0) / (inputs as f32).sqrt();
        let down = Array2::from_shape_simple_fn((self.rank, inputs), draw);
        let name = |half| format!("base_model.model.{module}.lora_{half}.weight");
        Ok([
            self.insert(name("A"), down)?,
            self.insert(name("B"), Array2::zeros((outputs, self.rank)))?,
        ])
    }

    fn insert(&mut self, name: String, start: Array2<f32>) -> Result<Variable> {
        let (engine, (rows, columns)) = (&self.engine, start.dim());
        let value = engine.upload(start)?;
        let matrix = Variable { gradient: engine.allocate(*value.layout())?, value };
        let moments = engine.allocate(Layout::new(Element::F32, [rows, columns, 2]))?;
        let compile = || Shader::new(engine, include_wgsl!("../shaders/adam.wgsl"), columns, &[]);
        let optimiser = self.optimisers.entry(columns).or_insert_with(compile);
        let step = optimiser.bind(&[&self.schedule, &matrix.gradient, &moments, &matrix.value])?;
        self.matrices.insert(name, (matrix.clone(), step));
        Ok(matrix)
    }

    /// Each matrix by PEFT's name, with its value and its last gradient.
    pub fn iter(&self) -> impl Iterator<Item = (&str, [&Tensor; 2])> {
        self.matrices.iter().map(|(name, (own, _))| (&name[..], [&own.value, &own.gradient]))
    }

    /// Takes one step of Adam along the last gradients.
    pub fn update(&mut self, learning_rate: f32) -> Result<()> {
        self.steps += 1;
        let schedule = [learning_rate, self.steps as f32];
        self.engine.queue().write_buffer(self.schedule.buffer(), 0, bytemuck::bytes_of(&schedule));
        let steps =
            self.matrices.values().map(|(own, step)| step.recording(own.value.layout().shape()[0]));
        let all = steps.collect::<Result<Vec<_>>>()?.into_iter().reduce(Recording::then);
        Ok(all.iter().try_for_each(|all| self.engine.submit_blocking(all))?)
    }

    /// Writes [`ADAPTER_FILES`] into a folder. `base` is the model's name or path.
    pub fn save(&self, folder: &Path, base: &str) -> Result<()> {
        let download = |(name, [value, _]): (_, [&Tensor; 2])| {
            Ok((name, self.engine.download_blocking(value)?))
        };
        let arrays: Vec<(_, ArrayD<f32>)> = self.iter().map(download).collect::<Result<_>>()?;
        let mut views = Vec::new();
        for (name, array) in &arrays {
            let bytes = bytemuck::cast_slice(array.as_slice().unwrap_or_default());
            views.push((name, TensorView::new(Dtype::F32, array.shape().into(), bytes)?));
        }
        fs::write(folder.join(ADAPTER_FILES[0]), safetensors::serialize(views, None)?)?;
        let config = serde_json::json!({
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": base,
            "r": self.rank,
            "lora_alpha": SCALE as usize * self.rank,
            "target_modules": MODULES,
        });
        Ok(fs::write(folder.join(ADAPTER_FILES[1]), format!("{config:#}\n"))?)
    }
}
