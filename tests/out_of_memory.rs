//! Exhausts the device's memory, and so has a process to itself.

use ndarray::Array2;
use wgpu_attention::{Arrays, Attention, Element, Engine, Error, Layout};

const PIECE_BYTES: usize = 256 << 20;

/// A software driver takes its memory from the host, which must not run out.
#[cfg(target_os = "linux")]
fn limit_host_memory() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmSize")).unwrap();
    let kibibytes: u64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
    let limit = (kibibytes << 10) + 9 * PIECE_BYTES as u64 / 2;
    rlimit::Resource::AS.set(limit, limit).unwrap();
}

#[test]
fn a_failed_allocation_is_an_error_and_leaves_the_engine_usable() {
    let engine = Engine::open_blocking().unwrap();
    let ones = Array2::<f32>::ones((3, 4));
    let attend = || engine.attend_blocking(&Attention::new(), &Arrays::new(&ones, &ones, &ones));
    let before = attend().unwrap();
    #[cfg(target_os = "linux")]
    limit_host_memory();

    let mut held = Vec::new();
    let failure = (0..4096).find_map(|_| {
        engine.allocate(Layout::new(Element::U8, [PIECE_BYTES])).map(|piece| held.push(piece)).err()
    });
    assert!(matches!(failure, Some(Error::Device(_))), "{failure:?} after {} pieces", held.len());
    drop(held);
    assert_eq!(attend().unwrap(), before);
}
