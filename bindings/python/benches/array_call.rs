//! The measure for `overhead.py`. For each line `HEADS TOKENS SIZE` that it reads, it makes one
//! array call of the library's, and prints the seconds that this took.

use std::error::Error;
use std::time::Instant;

use wgpu_attention::ndarray::Array3;
use wgpu_attention::{Arrays, Attention, Engine};

fn main() -> Result<(), Box<dyn Error>> {
    let engine = Engine::open_blocking()?;
    for line in std::io::stdin().lines() {
        let shape = line?.split_whitespace().map(str::parse).collect::<Result<Vec<usize>, _>>()?;
        let shape: [usize; 3] = shape[..].try_into()?;
        let [q, k, v] = [1, 2, 3].map(|step| {
            Array3::from_shape_fn(shape, |(h, t, d)| ((h + step * t * d) as f32).sin())
        });
        let start = Instant::now();
        engine.attend_blocking(&Attention::new(), &Arrays::new(&q, &k, &v))?;
        println!("{}", start.elapsed().as_secs_f64());
    }
    Ok(())
}
