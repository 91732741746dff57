//! The TensorProto decoder, against prost and TensorFlow's fill rule.
#![no_main]

use prost::Message;
use tfrecord_rs::example::{Example, Feature};
use tfrecord_rs::fuzzing::{Form, decode};

#[derive(Clone, Message)]
struct Dimension(#[prost(int64, tag = "1")] i64);

#[derive(Message)]
struct Shape(#[prost(message, repeated, tag = "2")] Vec<Dimension>, #[prost(bool, tag = "3")] bool);

#[derive(Message)]
struct Tensor {
    #[prost(uint64, tag = "1")]
    dtype: u64,
    #[prost(message, required, tag = "2")]
    shape: Shape,
    #[prost(bytes = "vec", tag = "4")]
    content: Vec<u8>,
    #[prost(float, repeated, tag = "5")]
    floats: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    doubles: Vec<f64>,
    #[prost(int64, repeated, tag = "7")]
    narrow: Vec<i64>,
    #[prost(bytes = "vec", repeated, tag = "8")]
    strings: Vec<Vec<u8>>,
    #[prost(float, repeated, tag = "9")]
    complex: Vec<f32>,
    #[prost(int64, repeated, tag = "10")]
    wide: Vec<i64>,
}

const DTYPES: [(u64, &str, usize); 6] =
    [(1, "float32", 4), (2, "float64", 8), (5, "int16", 2), (7, "bytes", 0), (8, "complex64", 8), (9, "int64", 8)];

/// Each value's bytes, or `None` if the tensor is not sound.
fn values(tensor: &Tensor, len: usize, size: usize) -> Option<Vec<Vec<u8>>> {
    let split = |bytes: Vec<u8>| bytes.len().is_multiple_of(size).then(|| bytes.chunks(size).map(<[u8]>::to_vec).collect::<Vec<_>>());
    if !tensor.content.is_empty() && size > 0 {
        return split(tensor.content.clone()).filter(|values| values.len() == len);
    }
    let mut listed = match tensor.dtype {
        1 => split(tensor.floats.iter().flat_map(|value| value.to_le_bytes()).collect())?,
        2 => split(tensor.doubles.iter().flat_map(|value| value.to_le_bytes()).collect())?,
        5 => tensor.narrow.iter().map(|value| Some(i16::try_from(*value).ok()?.to_le_bytes().to_vec())).collect::<Option<_>>()?,
        7 => tensor.strings.clone(),
        8 => split(tensor.complex.iter().flat_map(|value| value.to_le_bytes()).collect())?,
        _ => split(tensor.wide.iter().flat_map(|value| value.to_le_bytes()).collect())?,
    };
    (listed.len() <= len).then(|| {
        listed.resize(len, listed.last().cloned().unwrap_or(vec![0; size]));
        listed
    })
}

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    let mut example = Example::default();
    example.features.insert("t".to_owned(), Feature::Bytes(vec![message.to_vec()]));
    let ours = |dtype| decode(&example.encode(), &[("t", dtype, Form::Tensor)]);
    let Ok(tensor) = Tensor::decode(message) else {
        // Only short messages, so that a fill of millions of values is not asked for over and over.
        return drop((message.len() < 9).then(|| ours("float32")));
    };
    let shape: Option<Vec<usize>> = tensor.shape.0.iter().map(|size| size.0.try_into().ok()).collect();
    let known = DTYPES.iter().find(|row| row.0 == tensor.dtype);
    let (Some(shape), Some((_, dtype, size)), false) = (shape, known, tensor.shape.1) else {
        return assert!(ours("float32").is_err());
    };
    let bulk = shape.iter().fold(1usize, |bulk, size| bulk.saturating_mul(*size.max(&1)));
    if bulk > 1 << 28 && !shape.contains(&0) {
        return assert!(ours(dtype).is_err());
    }
    if bulk > 1000 || shape.len() > 32 {
        return;
    }
    let found = ours(dtype).ok().map(|mut columns| columns.remove(0));
    // Strings in the content have no second implementation here. They must only be safe to try.
    if *size > 0 || tensor.content.is_empty() {
        let want = values(&tensor, shape.iter().product(), *size).map(|values| (vec![values], vec![shape]));
        // An earlier part of a merged shape may have said that the rank is unknown.
        assert!(found == want || (found.is_none() && ours(dtype).unwrap_err().to_string().contains("not fully known")));
    }
});
