//! Both Example decoders and the encoder, against prost.
#![no_main]

use std::collections::BTreeMap;

use prost::{Message, Oneof};
use tfrecord_rs::example::{Example, Feature};
use tfrecord_rs::fuzzing::{Form, decode};

macro_rules! holder {
    ($name:ident, $type:ty, $($how:tt)*) => {
        #[derive(Clone, PartialEq, Message)]
        struct $name(#[prost($($how)*)] $type);
    };
}
holder!(Strings, Vec<Vec<u8>>, bytes = "vec", repeated, tag = "1");
holder!(Floats, Vec<f32>, float, repeated, tag = "1");
holder!(Ints, Vec<i64>, int64, repeated, tag = "1");
holder!(Cell, Option<Kind>, oneof = "Kind", tags = "1, 2, 3");
holder!(Steps, Vec<Cell>, message, repeated, tag = "1");
holder!(Context, BTreeMap<String, Cell>, btree_map = "string, message", tag = "1");
holder!(Lists, BTreeMap<String, Steps>, btree_map = "string, message", tag = "1");

#[derive(Clone, PartialEq, Oneof)]
enum Kind {
    #[prost(message, tag = "1")]
    Strings(Strings),
    #[prost(message, tag = "2")]
    Floats(Floats),
    #[prost(message, tag = "3")]
    Ints(Ints),
}

#[derive(Message)]
struct Sequence(#[prost(message, required, tag = "1")] Context, #[prost(message, required, tag = "2")] Lists);

fn theirs(record: &[u8]) -> Option<Example> {
    let feature = |cell: Cell| match cell.0 {
        None => Feature::None,
        Some(Kind::Strings(strings)) => Feature::Bytes(strings.0),
        Some(Kind::Floats(floats)) => Feature::Float(floats.0),
        Some(Kind::Ints(ints)) => Feature::Int64(ints.0),
    };
    let Sequence(context, lists) = Sequence::decode(record).ok()?;
    Some(Example {
        features: context.0.into_iter().map(|(key, cell)| (key, feature(cell))).collect(),
        feature_lists: lists.0.into_iter().map(|(key, steps)| (key, steps.0.into_iter().map(feature).collect())).collect(),
    })
}

/// Comparable despite NaN. An entry of nothing but unknown fields is an empty key to prost, and nothing to us.
fn text(mut example: Example) -> String {
    example.features.remove("");
    example.feature_lists.remove("");
    format!("{example:?}")
}

fn plain(feature: &Feature) -> (&'static str, Vec<Vec<u8>>) {
    match feature {
        Feature::None => ("bytes", Vec::new()),
        Feature::Bytes(strings) => ("bytes", strings.clone()),
        Feature::Float(floats) => ("float32", floats.iter().map(|float| float.to_le_bytes().to_vec()).collect()),
        Feature::Int64(ints) => ("int64", ints.iter().map(|int| int.to_le_bytes().to_vec()).collect()),
    }
}

libfuzzer_sys::fuzz_target!(|record: &[u8]| {
    let _ = decode(record, &[("a", "int8", Form::Scalar), ("b", "str", Form::VarLen), ("c", "float16", Form::FeatureList)]);
    let ours = match (Example::decode(record), theirs(record)) {
        (Ok(ours), want) => {
            assert!(want.is_none_or(|want| text(want) == text(ours.clone())));
            ours
        }
        (Err(error), want) => {
            let is_deliberate = ["other fields and no features", "binary data", "(it is "].iter().any(|why| error.to_string().contains(why));
            assert!(want.is_none() || is_deliberate, "{error}");
            return;
        }
    };
    assert_eq!(text(theirs(&ours.encode()).unwrap()), text(ours.clone()));

    let (mut keys, mut want) = (Vec::new(), Vec::new());
    for (key, feature) in &ours.features {
        let (dtype, values) = plain(feature);
        keys.push((&**key, dtype, if values.len() <= 1 { Form::Scalar } else { Form::VarLen }));
        want.push(vec![values]);
    }
    for (key, steps) in &ours.feature_lists {
        let (dtypes, values): (Vec<_>, Vec<_>) = steps.iter().map(plain).unzip();
        if dtypes.windows(2).all(|pair| pair[0] == pair[1]) {
            keys.push((key, dtypes.first().unwrap_or(&"bytes"), Form::FeatureList));
            want.push(values);
        }
    }
    assert_eq!(decode(record, &keys).unwrap().into_iter().map(|(cells, _)| cells).collect::<Vec<_>>(), want);
});
