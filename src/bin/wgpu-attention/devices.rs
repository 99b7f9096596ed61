//! `devices`: the adapters, and the limits that matter to attention.

use clap::Args;
use indicatif::HumanBytes;
use serde::Serialize;
use wgpu_attention::{Engine, Error, wgpu};

use crate::failure::Result;
use crate::{console, table};

#[derive(Args)]
pub(crate) struct Devices {
    /// Print a JSON list
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listing {
    name: String,
    /// Whether the other commands would open this one.
    chosen: bool,
    backend: String,
    device_type: String,
    driver: String,
    timestamp_queries: bool,
    max_buffer_size: u64,
    max_storage_buffer_binding_size: u64,
    max_storage_buffers_per_shader_stage: u32,
    max_compute_workgroup_storage_size: u32,
    max_compute_invocations_per_workgroup: u32,
    max_compute_workgroups_per_dimension: u32,
}

impl Devices {
    pub(crate) fn execute(self) -> Result<()> {
        let chosen = Engine::open_blocking().map(|engine| engine.device().adapter_info());
        let mut settings = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        // Listing needs no validation layer, which debug builds would load.
        settings.flags = wgpu::InstanceFlags::empty();
        let backends = settings.backends;
        let adapters =
            pollster::block_on(wgpu::Instance::new(settings).enumerate_adapters(backends));
        if adapters.is_empty() {
            let none = || Error::NoAdapter("none was found".into());
            return Err(chosen.err().unwrap_or_else(none).into());
        }
        // The list is what a user needs to mend a wrong WGPU_ADAPTER_NAME, so it still comes.
        let chosen = chosen.inspect_err(|error| console::note(format_args!("warning: {error}")));
        let listings: Vec<_> =
            adapters.iter().map(|adapter| Listing::of(adapter, chosen.as_ref().ok())).collect();
        if self.json {
            return console::print_json(&listings);
        }
        console::print(listings.iter().map(Listing::text).collect::<Vec<_>>().join("\n\n"))
    }
}

impl Listing {
    fn of(adapter: &wgpu::Adapter, chosen: Option<&wgpu::AdapterInfo>) -> Self {
        let (info, limits) = (adapter.get_info(), adapter.limits());
        Self {
            chosen: chosen == Some(&info),
            backend: info.backend.to_string(),
            device_type: format!("{:?}", info.device_type),
            driver: format!("{} {}", info.driver, info.driver_info).trim().into(),
            name: info.name,
            timestamp_queries: adapter.features().contains(wgpu::Features::TIMESTAMP_QUERY),
            max_buffer_size: limits.max_buffer_size,
            max_storage_buffer_binding_size: limits.max_storage_buffer_binding_size,
            max_storage_buffers_per_shader_stage: limits.max_storage_buffers_per_shader_stage,
            max_compute_workgroup_storage_size: limits.max_compute_workgroup_storage_size,
            max_compute_invocations_per_workgroup: limits.max_compute_invocations_per_workgroup,
            max_compute_workgroups_per_dimension: limits.max_compute_workgroups_per_dimension,
        }
    }

    fn text(&self) -> String {
        let bytes = |size: u64| HumanBytes(size).to_string();
        let fields = [
            ("back end", self.backend.clone()),
            ("type", self.device_type.clone()),
            ("driver", self.driver.clone()),
            ("timestamp queries", if self.timestamp_queries { "yes" } else { "no" }.into()),
            ("largest buffer", bytes(self.max_buffer_size)),
            ("largest storage binding", bytes(self.max_storage_buffer_binding_size)),
            ("storage buffers", self.max_storage_buffers_per_shader_stage.to_string()),
            ("workgroup memory", bytes(self.max_compute_workgroup_storage_size.into())),
            ("threads in a workgroup", self.max_compute_invocations_per_workgroup.to_string()),
            ("workgroups on an axis", self.max_compute_workgroups_per_dimension.to_string()),
        ];
        let mark = if self.chosen { " [chosen]" } else { "" };
        format!("{}{mark}\n{}", self.name, table::fields(2, &fields))
    }
}
