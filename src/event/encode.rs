//! Events onto the wire, as protobuf writes them: in field order, and without zeros or empty strings.

use super::{Data, Event, Value, What};
use crate::proto;

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(mut self, number: u8, value: u64) -> Self {
        if value != 0 {
            self.0.push(number << 3);
            proto::put_varint(&mut self.0, value);
        }
        self
    }

    fn float(self, number: u8, value: f32) -> Self {
        if value.to_bits() == 0 { self } else { self.fixed(number << 3 | 5, &value.to_le_bytes()) }
    }

    fn double(self, number: u8, value: f64) -> Self {
        if value.to_bits() == 0 { self } else { self.fixed(number << 3 | 1, &value.to_le_bytes()) }
    }

    fn bytes(self, number: u8, bytes: impl AsRef<[u8]>) -> Self {
        if bytes.as_ref().is_empty() { self } else { self.member(number, bytes.as_ref()) }
    }

    /// A message or a member of a one-of, which is there even when it is empty.
    fn member(mut self, number: u8, bytes: &[u8]) -> Self {
        proto::put_varint(&mut self.0, u64::from(number) << 3 | 2);
        proto::put_varint(&mut self.0, bytes.len() as u64);
        self.0.extend(bytes);
        self
    }

    fn fixed(mut self, key: u8, bits: &[u8]) -> Self {
        self.0.push(key);
        self.0.extend(bits);
        self
    }
}

impl Event<'_> {
    /// Encodes it as a record.
    pub fn encode(&self) -> Vec<u8> {
        let event = Message::default().double(1, self.wall_time).varint(2, self.step.cast_unsigned());
        let event = match &self.what {
            What::Nothing => event,
            What::FileVersion(version) => event.member(3, version.as_bytes()),
            What::Other(number, bytes) => event.member(*number, bytes),
            What::Summary(values) => {
                let summary =
                    values.iter().fold(Message::default(), |summary, each| summary.member(1, &value(each).0));
                event.member(5, &summary.0)
            }
        };
        event.0
    }
}

fn value(value: &Value<'_>) -> Message {
    let (message, inner) = (Message::default().bytes(1, value.tag), Message::default());
    let message = match &value.data {
        Data::Nothing => message,
        Data::Scalar(number) => message.fixed(2 << 3 | 5, &number.to_le_bytes()),
        Data::Image(image) => {
            let inner = inner.varint(1, image.height.into()).varint(2, image.width.into());
            message.member(4, &inner.varint(3, image.colorspace.into()).bytes(4, &image.encoded).0)
        }
        Data::Histogram(histogram) => {
            let numbers =
                [histogram.min, histogram.max, histogram.count, histogram.sum, histogram.sum_squares];
            let inner = (1..).zip(numbers).fold(inner, |inner, (number, value)| inner.double(number, value));
            let packed = bytemuck::cast_slice::<f64, u8>;
            message
                .member(5, &inner.bytes(6, packed(&histogram.limits)).bytes(7, packed(&histogram.counts)).0)
        }
        Data::Audio(audio) => {
            let inner = inner.float(1, audio.sample_rate).varint(2, audio.channels).varint(3, audio.frames);
            message.member(6, &inner.bytes(4, audio.encoded).bytes(5, audio.content_type).0)
        }
        Data::Tensor(tensor) => message.member(8, tensor.as_bytes()),
    };
    let Some(plugin) = value.plugin else { return message };
    let plugin = Message::default().bytes(1, plugin.name).bytes(2, plugin.content);
    message.member(9, &Message::default().member(1, &plugin.0).0)
}
