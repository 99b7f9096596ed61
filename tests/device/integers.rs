//! Integers past 2²⁴ stay exact on their way to the device and back.

use ndarray::{array, aview1};
use wgpu_attention::{Element, Error, HostTensor};

use crate::support::{assert_refused, full_engine};

/// The least integer that f32 rounds.
const ODD: i32 = (1 << 24) + 1;

#[test]
fn integers_go_to_the_device_and_back_exactly() {
    let engine = full_engine();
    let signed = array![[i32::MIN, -ODD, -1], [0, ODD, i32::MAX]];
    let unsigned = array![0, ODD.cast_unsigned(), u32::MAX];
    let round_trip =
        |array: HostTensor| engine.download_integers_blocking(&engine.upload(array).unwrap());
    assert_eq!(round_trip(signed.t().into()).unwrap(), signed.t().mapv(i64::from).into_dyn());
    assert_eq!(round_trip(unsigned.view().into()).unwrap(), unsigned.mapv(i64::from).into_dyn());
    assert_eq!(round_trip(array![-3_i8, 4].into()).unwrap(), array![-3, 4].into_dyn());
    assert!(matches!(round_trip(array![1.0_f32].into()), Err(Error::Element(_))));
}

#[test]
fn a_download_as_floats_refuses_to_round() {
    let engine = full_engine();
    let ids = |ids: &[u32]| engine.download_blocking(&engine.upload(aview1(ids)).unwrap());
    assert_refused(ids(&[1, (1 << 24) + 1]), "download_integers");
    assert_refused(ids(&[u32::MAX]), "download_integers");
    assert_eq!(ids(&[1 << 24, 3 << 30]).unwrap(), array![16_777_216.0, 3_221_225_472.0].into_dyn());
    let signed = |n: i32| engine.download_blocking(&engine.upload(array![n]).unwrap());
    assert_refused(signed(-ODD), "download_integers");
    assert_refused(signed(i32::MAX), "download_integers");
    assert_eq!(signed(-7).unwrap(), array![-7.0].into_dyn());
}

#[test]
fn a_cast_changes_no_integer_into_another() {
    let (engine, ids) = (full_engine(), HostTensor::from(array![7, 2049, ODD]));
    let unsigned = engine.upload(ids.cast(Element::U32)).unwrap();
    assert_eq!(
        engine.download_integers_blocking(&unsigned).unwrap(),
        array![7, 2049, (1 << 24) + 1].into_dyn()
    );
    let numbers = |tensor: &HostTensor| -> Vec<_> {
        tensor.values().iter().map(|&value| (!value.is_nan()).then_some(value)).collect()
    };
    assert_eq!(numbers(&ids), [Some(7.0), Some(2049.0), None]);
    assert_eq!(numbers(&ids.cast(Element::F32)), [Some(7.0), Some(2049.0), None]);
    assert_eq!(numbers(&ids.cast(Element::F16)), [Some(7.0), None, None]);
    assert_refused(engine.upload(ids.cast(Element::U8)), "fit u8, found 2049");
    let negative = HostTensor::from(array![-1]);
    assert_refused(engine.upload(negative.cast(Element::U32)), "fit u32, found -1");
    let whole = HostTensor::from(array![-3e8_f32, 5.0]).cast(Element::I32);
    assert_eq!(whole.integers().unwrap(), array![-300_000_000, 5].into_dyn());
}
