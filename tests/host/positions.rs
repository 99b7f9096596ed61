//! Position tables: converting them from `i - j`, making them, and giving wrong ones.
//!
//! The reference stands for the kernels here. Other tests hold them to it.

use wgpu_attention::ndarray::{Array1, Array2, Array3, ArrayD, Dimension, ShapeBuilder, array, s};
use wgpu_attention::position::{SinusoidOrder, alibi_slopes, sinusoid_table};
use wgpu_attention::{
    Arrays, Attention, Element, Error, Input, Layout, Layouts, Mismatch, Position, ndarray,
    reference,
};

const HEADS: usize = 2;
const QUERIES: usize = 25;
const KEYS: usize = 31;
const SIZE: usize = 4;
/// `1 / sqrt(SIZE)`.
const SCALE: f32 = 0.5;

fn noise<D: Dimension>(shape: impl ShapeBuilder<Dim = D>, seed: u64) -> ndarray::Array<f32, D> {
    let mut random = fastrand::Rng::with_seed(seed).fork();
    ndarray::Array::from_shape_simple_fn(shape, || 4.0 * random.f32() - 2.0)
}

/// Queries that follow a memory of earlier keys.
struct Problem {
    q: Array3<f32>,
    k: Array3<f32>,
    v: Array3<f32>,
}

/// One query and one key, as a textbook sees them.
struct Pair {
    head: usize,
    i_minus_j: i64,
    q: Array1<f32>,
    k: Array1<f32>,
    v: Array1<f32>,
}

impl Problem {
    fn new() -> Self {
        let [q, k, v] = [(QUERIES, 1), (KEYS, 2), (KEYS, 3)]
            .map(|(length, seed)| noise((HEADS, length, SIZE), seed));
        Self { q, k, v }
    }

    fn arrays(&self) -> Arrays<'_> {
        Arrays::new(&self.q, &self.k, &self.v)
    }

    /// `textbook` gives the score and the value of a pair.
    #[track_caller]
    fn assert_gives(
        &self,
        position: Position,
        arrays: &Arrays<'_>,
        textbook: impl Fn(Pair) -> (f32, Array1<f32>),
    ) {
        let found = reference::attend(&Attention::new().position(position), arrays).unwrap().output;
        for (head, row) in ndarray::indices((HEADS, QUERIES)) {
            let (mut sum, mut total) = (Array1::<f32>::zeros(SIZE), 0.0);
            for key in 0..KEYS {
                let [q, k, v] = [(&self.q, row), (&self.k, key), (&self.v, key)]
                    .map(|(tensor, at)| tensor.slice(s![head, at, ..]).to_owned());
                let i_minus_j = (KEYS - QUERIES + row) as i64 - key as i64;
                let (score, value) = textbook(Pair { head, i_minus_j, q, k, v });
                sum.scaled_add(score.exp(), &value);
                total += score.exp();
            }
            for (found, sum) in found.slice(s![0, head, row, ..]).iter().zip(sum) {
                assert!((found - f64::from(sum / total)).abs() < 1e-5, "head {head}, row {row}");
            }
        }
    }
}

/// T5's bucket within one direction, in floating point as textbooks have it.
fn bucket(distance: u64, buckets: usize, max_distance: usize) -> usize {
    let exact = buckets / 2;
    if (distance as usize) < exact {
        return distance as usize;
    }
    let share = (distance as f64 / exact as f64).log(max_distance as f64 / exact as f64);
    (exact + (share * (buckets - exact) as f64) as usize).min(buckets - 1)
}

#[test]
fn a_two_way_t5_table_converts() {
    let (problem, position) = (Problem::new(), Position::t5_two_way(19));
    for buckets in [4, 11, 16] {
        let table = noise((buckets, HEADS), 4);
        let arrays = problem.arrays().with(Input::T5Table, position.mirror_table(&table).unwrap());
        problem.assert_gives(position.clone(), &arrays, |Pair { head, i_minus_j, q, k, v }| {
            let half = if i_minus_j > 0 { buckets / 2 } else { 0 };
            let row = half + bucket(i_minus_j.unsigned_abs(), buckets / 2, 19);
            (SCALE * q.dot(&k) + table[[row, head]], v)
        });
    }
}

#[test]
fn a_one_way_t5_table_for_all_heads_converts() {
    let (problem, position, table) = (Problem::new(), Position::t5_one_way(19), noise(8, 4));
    let arrays = problem.arrays().with(Input::T5Table, position.mirror_table(&table).unwrap());
    problem.assert_gives(position, &arrays, |Pair { i_minus_j, q, k, v, .. }| {
        (SCALE * q.dot(&k) + table[bucket(i_minus_j.max(0) as u64, 8, 19)], v)
    });
}

#[test]
fn shaws_tables_convert() {
    // The textbook's rows are for i - j = -2..=5.
    let (problem, position) = (Problem::new(), Position::shaw(5, 2));
    let (keys, values) = (noise((8, SIZE), 4), noise((HEADS, 8, SIZE), 5));
    let arrays = problem
        .arrays()
        .with(Input::ShawKeys, position.mirror_table(&keys).unwrap())
        .with(Input::ShawValues, position.mirror_table(&values).unwrap());
    problem.assert_gives(position, &arrays, |Pair { head, i_minus_j, q, k, v }| {
        let row = (i_minus_j.clamp(-2, 5) + 2) as usize;
        (SCALE * q.dot(&(k + keys.row(row))), v + values.slice(s![head, row, ..]))
    });
}

/// Checks Transformer-XL's four terms. `r` gives a head's position key for `i - j`.
#[track_caller]
fn assert_transformer_xl(
    position: Position,
    xl_keys: Array3<f32>,
    r: impl Fn(usize, i64) -> Array1<f32>,
) {
    let problem = Problem::new();
    let (content_bias, position_bias) = (noise((HEADS, SIZE), 5), noise((HEADS, SIZE), 6));
    let arrays = problem
        .arrays()
        .with(Input::XlKeys, xl_keys)
        .with(Input::XlContentBias, &content_bias)
        .with(Input::XlPositionBias, &position_bias);
    problem.assert_gives(position, &arrays, |Pair { head, i_minus_j, q, k, v }| {
        let r = r(head, i_minus_j);
        let biases = content_bias.row(head).dot(&k) + position_bias.row(head).dot(&r);
        (SCALE * (q.dot(&k) + q.dot(&r) + biases), v)
    });
}

#[test]
fn a_transformer_xl_table_converts() {
    // The textbook's rows are for i - j = -3..=9.
    let (position, table) = (Position::transformer_xl(9, 3), noise((HEADS, 13, SIZE), 4));
    let xl_keys = position.mirror_table(&table).unwrap();
    assert_transformer_xl(position, xl_keys, |head, i_minus_j| {
        table.slice(s![head, (i_minus_j.clamp(-3, 9) + 3) as usize, ..]).to_owned()
    });
}

#[test]
fn the_manuals_recipe_for_xlnet_gives_its_formula() {
    const WIDTH: usize = 6;
    let (left, right, r) = (KEYS, QUERIES - 1, noise((WIDTH, HEADS, SIZE), 4));
    let encodings = sinusoid_table(left, right, WIDTH, SinusoidOrder::SinesFirst).unwrap();
    let xl_keys = Array3::from_shape_fn((HEADS, encodings.nrows(), SIZE), |(head, row, at)| {
        encodings.row(row).dot(&r.slice(s![.., head, at]))
    });
    assert_transformer_xl(Position::transformer_xl(left, right), xl_keys, |head, i_minus_j| {
        let angles = [0.0, 2.0, 4.0].map(|n| i_minus_j as f64 / 1e4_f64.powf(n / WIDTH as f64));
        let waves = angles.map(f64::sin).into_iter().chain(angles.map(f64::cos));
        Array1::from_iter(waves.map(|wave| wave as f32)).dot(&r.slice(s![.., head, ..]))
    });
}

#[test]
fn the_sinusoid_table_runs_from_earlier_keys_to_later_ones() {
    // The sines and cosines of 2, 1, 0 and -1, and of a hundredth of each.
    let interleaved = array![
        [0.909_297, -0.416_147, 0.019_999, 0.999_8],
        [0.841_471, 0.540_302, 0.01, 0.999_95],
        [0.0, 1.0, 0.0, 1.0],
        [-0.841_471, 0.540_302, -0.01, 0.999_95],
    ];
    let sines_first = interleaved.select(ndarray::Axis(1), &[0, 2, 1, 3]);
    for (order, expected) in
        [(SinusoidOrder::Interleaved, interleaved), (SinusoidOrder::SinesFirst, sines_first)]
    {
        let difference: Array2<f32> = sinusoid_table(2, 1, 4, order).unwrap() - expected;
        assert!(difference.iter().all(|error| error.abs() < 1e-6), "{order:?}: {difference}");
    }
}

#[test]
fn a_sinusoid_table_needs_an_even_width_and_a_size_that_fits() {
    let table = |reach, width| sinusoid_table(reach, reach, width, SinusoidOrder::SinesFirst);
    assert!(matches!([table(1, 0), table(1, 3)], [Err(Error::Value(_)), Err(Error::Value(_))]));
    assert!(matches!(table(usize::MAX, 2), Err(Error::Limit(_))));
}

#[test]
fn default_alibi_slopes_are_the_papers() {
    let assert_halvings = |heads, expected: &[f32]| {
        let found: Vec<_> = alibi_slopes(heads).map(|slope| -slope.log2()).collect();
        let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6);
        assert!(is_close && found.len() == expected.len(), "{heads} heads: {found:?}");
    };
    assert_halvings(0, &[]);
    assert_halvings(1, &[8.0]);
    assert_halvings(6, &[2.0, 4.0, 6.0, 8.0, 1.0, 3.0]);
    assert_halvings(8, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
    assert_halvings(12, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 0.5, 1.5, 2.5, 3.5]);
}

#[test]
fn alibi_takes_each_heads_slope_in_both_directions() {
    let problem = Problem::new();
    for (position, slopes) in [
        (Position::alibi(), [1.0 / 16.0, 1.0 / 256.0]),
        (Position::alibi_with_slopes([0.0, 0.7]), [0.0, 0.7]),
    ] {
        problem.assert_gives(position, &problem.arrays(), |Pair { head, i_minus_j, q, k, v }| {
            (SCALE * q.dot(&k) - slopes[head] * i_minus_j.abs() as f32, v)
        });
    }
}

#[test]
fn a_table_that_does_not_fit_gets_the_expected_shape() {
    use Input::{ShawKeys, ShawValues, T5Table, XlContentBias, XlKeys, XlPositionBias};
    let problem = Problem::new();
    let zeros = |shape: &[usize]| ArrayD::<f32>::zeros(shape);
    let t5 = (Position::t5_two_way(128), problem.arrays());
    let shaw = (Position::shaw(3, 1), problem.arrays().with(ShawKeys, zeros(&[5, 4])));
    let xl = problem.arrays().with(XlKeys, zeros(&[2, 5, 4]));
    let xl = xl.with(XlContentBias, zeros(&[2, 4])).with(XlPositionBias, zeros(&[2, 4]));
    let xl = (Position::transformer_xl(3, 1), xl);
    // A wrong length, head count and width.
    let tables: &[&[usize]] = &[&[2, 6, 4], &[3, 5, 4], &[2, 5, 3]];
    let biases: &[&[usize]] = &[&[3, 4], &[2, 3], &[4]];
    for ((position, arrays), input, shapes, expected) in [
        (&t5, T5Table, &[&[32, 3][..], &[1, 32, 2]][..], "[buckets, 2] or [buckets]"),
        (&shaw, ShawKeys, tables, "[2 or 1, 5, 4]"),
        (&shaw, ShawValues, tables, "[2 or 1, 5, 4]"),
        (&xl, XlKeys, tables, "[2, 5, 4]"),
        (&xl, XlContentBias, biases, "[2, 4]"),
        (&xl, XlPositionBias, biases, "[2, 4]"),
    ] {
        for shape in shapes {
            let attention = Attention::new().position(position.clone());
            let error = reference::attend(&attention, &arrays.clone().with(input, zeros(shape)));
            let mismatch = Mismatch::new(input, expected, format!("{shape:?}"));
            assert_eq!(error, Err(Error::Shape(mismatch)));
        }
    }
}

#[test]
fn a_table_that_cannot_be_converted_says_why() {
    for (position, shape, expected) in [
        (Position::shaw(3, 1), &[4, 5][..], "[…, 5, width]"),
        (Position::transformer_xl(3, 1), &[5], "[…, 5, width]"),
        (Position::t5_two_way(128), &[2, 8], "at least 4 buckets"),
        (Position::t5_two_way(128), &[8, 8, 8], "[buckets, heads]"),
        (Position::alibi(), &[8], "a scheme with a table"),
    ] {
        let message = position.mirror_table(&ArrayD::<f32>::zeros(shape)).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn deberta_needs_a_scale_of_its_own() {
    let [x, table] = [[1, 5, 8], [1, 4, 8]].map(|shape| Layout::new(Element::F32, shape));
    let layouts =
        Layouts::new(x, x, x).with(Input::DebertaKeys, table).with(Input::DebertaQueries, table);
    let attention = Attention::new().position(Position::deberta(None));
    assert!(
        matches!(attention.shape(&layouts), Err(Error::Presence(own)) if own.argument == "scale")
    );
    assert!(attention.scale(0.2).shape(&layouts).is_ok());
}
