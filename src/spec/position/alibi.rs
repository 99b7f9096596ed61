//! ALiBi (Press et al.): `score -= slope[h] * |d|`.

/// The default slope of each head.
///
/// With `P` the largest power of two that is at most `heads`, head `h < P` has `2^(-8(h+1)/P)`.
/// The other heads take every second slope of `2P` heads.
///
/// ```
/// let slopes: Vec<f32> = wgpu_attention::position::alibi_slopes(3).collect();
/// assert_eq!(slopes, [0.0625, 0.003_906_25, 0.25]);
/// ```
pub fn alibi_slopes(heads: usize) -> impl ExactSizeIterator<Item = f32> {
    let power = 1_usize << heads.max(1).ilog2();
    (0..heads).map(move |head| {
        let rank = if head < power { (head + 1) as f64 } else { (head - power) as f64 + 0.5 };
        (-8.0 * rank / power as f64).exp2() as f32
    })
}
