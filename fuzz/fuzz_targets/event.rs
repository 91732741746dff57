//! The Event decoder and encoder, against prost.
#![no_main]

use prost::{Message, Oneof};
use tfrecord_rs::event::{self, Data, What};

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(oneof = "Report", tags = "3, 4, 5, 6, 7, 8, 9")]
    what: Option<Report>,
}

#[derive(Oneof)]
enum Report {
    #[prost(string, tag = "3")]
    Version(String),
    #[prost(message, tag = "5")]
    Summary(Summary),
    #[prost(bytes, tag = "4")]
    Graph(Vec<u8>),
    #[prost(bytes, tag = "6")]
    Log(Vec<u8>),
    #[prost(bytes, tag = "7")]
    Session(Vec<u8>),
    #[prost(bytes, tag = "8")]
    Run(Vec<u8>),
    #[prost(bytes, tag = "9")]
    MetaGraph(Vec<u8>),
}

#[derive(Message)]
struct Summary(#[prost(message, repeated, tag = "1")] Vec<Value>);

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(string, tag = "7")]
    node_name: String,
    #[prost(message, tag = "9")]
    metadata: Option<Metadata>,
    #[prost(oneof = "Form", tags = "2, 3, 4, 5, 6, 8")]
    form: Option<Form>,
}

#[derive(Message)]
struct Metadata(#[prost(message, tag = "1")] Option<Plugin>);

#[derive(Message)]
struct Plugin(#[prost(string, tag = "1")] String, #[prost(bytes, tag = "2")] Vec<u8>);

#[derive(Oneof)]
enum Form {
    #[prost(float, tag = "2")]
    Scalar(f32),
    #[prost(bytes, tag = "3")]
    Obsolete(Vec<u8>),
    #[prost(message, tag = "4")]
    Image(Image),
    #[prost(message, tag = "5")]
    Histogram(Histogram),
    #[prost(message, tag = "6")]
    Audio(Audio),
    /// The `tensor` target looks inside.
    #[prost(bytes, tag = "8")]
    Tensor(Vec<u8>),
}

#[derive(Message)]
struct Image(#[prost(uint32)] u32, #[prost(uint32)] u32, #[prost(uint32)] u32, #[prost(bytes)] Vec<u8>);

#[derive(Message)]
struct Histogram(
    #[prost(double)] f64,
    #[prost(double)] f64,
    #[prost(double)] f64,
    #[prost(double)] f64,
    #[prost(double)] f64,
    #[prost(double, repeated)] Vec<f64>,
    #[prost(double, repeated)] Vec<f64>,
);

#[derive(Message)]
struct Audio(#[prost(float)] f32, #[prost(uint64)] u64, #[prost(uint64)] u64, #[prost(bytes)] Vec<u8>, #[prost(string)] String);

/// Theirs in our types, except for tensors, of which prost keeps only the last part.
fn convert(theirs: &Event) -> event::Event<'_> {
    let what = match &theirs.what {
        None => What::Nothing,
        Some(Report::Version(version)) => What::FileVersion(version),
        Some(Report::Summary(summary)) => What::Summary(summary.0.iter().map(convert_value).collect()),
        Some(Report::Graph(bytes)) => What::Other(4, bytes),
        Some(Report::Log(bytes)) => What::Other(6, bytes),
        Some(Report::Session(bytes)) => What::Other(7, bytes),
        Some(Report::Run(bytes)) => What::Other(8, bytes),
        Some(Report::MetaGraph(bytes)) => What::Other(9, bytes),
    };
    event::Event { wall_time: theirs.wall_time, step: theirs.step, what }
}

fn convert_value(value: &Value) -> event::Value<'_> {
    let data = match &value.form {
        None | Some(Form::Obsolete(_)) => Data::Nothing,
        Some(Form::Scalar(number)) => Data::Scalar(*number),
        Some(Form::Tensor(_)) => Data::Tensor(Vec::new().into()),
        &Some(Form::Image(Image(height, width, colorspace, ref file))) => {
            Data::Image(event::Image { height, width, colorspace, encoded: file.into() })
        }
        &Some(Form::Histogram(Histogram(min, max, count, sum, sum_squares, ref limits, ref counts))) => {
            Data::Histogram(event::Histogram { min, max, count, sum, sum_squares, limits: limits.clone(), counts: counts.clone() })
        }
        &Some(Form::Audio(Audio(sample_rate, channels, frames, ref encoded, ref content_type))) => {
            Data::Audio(event::Audio { sample_rate, channels, frames, encoded, content_type })
        }
    };
    let plugin = value.metadata.as_ref().and_then(|metadata| metadata.0.as_ref());
    event::Value {
        tag: if value.tag.is_empty() { &value.node_name } else { &value.tag },
        plugin: plugin.map(|Plugin(name, content)| event::Plugin { name, content }),
        data,
    }
}

libfuzzer_sys::fuzz_target!(|record: &[u8]| {
    let theirs = Event::decode(record);
    let Ok(mut ours) = event::Event::decode(record) else {
        return assert!(theirs.is_err());
    };
    let encoded = ours.encode();
    assert_eq!(event::Event::decode(&encoded).unwrap().encode(), encoded);
    if let What::Summary(values) = &mut ours.what {
        for value in values {
            value.data.as_scalar();
            if let Data::Tensor(tensor) = &mut value.data {
                *tensor = Vec::new().into();
            }
        }
    }
    // prost refuses a known field of another wire type, which protobuf skips. Bytes compare NaNs too.
    for theirs in [theirs.ok(), Some(Event::decode(&*encoded).unwrap())].iter().flatten() {
        assert_eq!(convert(theirs).encode(), ours.encode());
    }
});
