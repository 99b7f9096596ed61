//! Times burn's attention on its wgpu back end. `programs.py` describes the arguments and files.

use std::error::Error;
use std::time::Instant;
use std::{env, fs};

use burn::tensor::ops::AttentionModuleOptions;
use burn::tensor::{Bool, DType, Device, DeviceKind, Tensor, TensorData, module::attention};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let numbers = env::args().skip(1).map(|text| Ok(text.parse()?));
    let numbers = numbers.collect::<Result<Vec<usize>>>()?;
    let [calls, heads, key_heads, queries, keys, size, causal, half] = numbers[..] else {
        return Err("expected eight numbers".into());
    };
    // burn wants a key head for each head. Folding a group's heads into rows spares it the copies,
    // and is the same call as long as nothing depends on the row.
    let rows = heads / key_heads * queries;
    let device = Device::wgpu(DeviceKind::DefaultDevice);
    let element = if half == 1 { DType::F16 } else { DType::F32 };
    let read = |file, shape| read_floats(file, shape, &device, element);

    let q = read("q.f32", [1, key_heads, rows, size])?;
    let k = read("k.f32", [1, key_heads, keys, size])?;
    let v = read("v.f32", [1, key_heads, keys, size])?;
    let pairs = [1, key_heads, rows, keys];
    let bias = fs::exists("bias.f32")?.then(|| read("bias.f32", pairs));
    let bias = bias.transpose()?;
    let mut hidden = None;
    if causal == 0 && fs::exists("visible.u8")? {
        let flags: Vec<_> = fs::read("visible.u8")?.iter().map(|&visible| visible == 0).collect();
        let data = TensorData::new(flags, [1, 1, rows, keys]);
        hidden = Some(Tensor::<4, Bool>::from_data(data, &device).expand(pairs));
    }
    let options = AttentionModuleOptions { is_causal: causal == 1, ..Default::default() };
    let wait = || device.sync().map_err(|error| format!("{error:?}"));
    wait()?;

    for call in 1..=calls {
        let start = Instant::now();
        let output =
            attention(q.clone(), k.clone(), v.clone(), hidden.clone(), bias.clone(), options);
        wait()?;
        println!("{}", 1e3 * start.elapsed().as_secs_f64());
        if call == calls {
            fs::write("output.f32", output.into_data().convert_dtype(DType::F32).as_bytes())?;
        }
    }
    Ok(())
}

fn read_floats(
    file: &str,
    shape: [usize; 4],
    device: &Device,
    element: DType,
) -> Result<Tensor<4>> {
    let bytes = fs::read(file)?;
    let floats: Vec<_> = bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
    Ok(Tensor::from_data(TensorData::new(floats, shape).convert_dtype(element), (device, element)))
}
