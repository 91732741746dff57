//! What the caller says one feature is. Decoding and encoding both follow it.

use super::Kind;
use super::dtype::DType;

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    /// The name of its column.
    pub name: String,
    /// Its name on the wire.
    pub key: String,
    pub dtype: DType,
    pub storage: Storage,
    pub extent: Extent,
    /// The shape of one item. No dimension is zero.
    pub shape: Vec<usize>,
    pub place: Place,
    /// One item, for a Feature that is absent or has no kind: each string, or the numbers' bytes as one.
    pub default: Option<Vec<Vec<u8>>>,
    /// Whether a Feature gives a null if it is absent or has no kind, or is empty and must have one item.
    pub nullable: bool,
    /// The file in which its kind was seen, if it was inferred.
    pub origin: Option<String>,
}

/// How the values lie in a Feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// As its list.
    List,
    /// As their little-endian bytes, in its one bytes value.
    Raw,
    /// As a TensorProto, in its one bytes value.
    Tensor,
}

/// How many items a Feature holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    One,
    Many,
    /// A tensor of any shape, whose items are single values.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Context,
    /// A SequenceExample's list, with one Feature a step.
    List {
        required: bool,
    },
}

impl Spec {
    /// The values in one item.
    pub(crate) fn width(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn is_list(&self) -> bool {
        self.place != Place::Context
    }

    /// The kind of list on the wire.
    pub(crate) fn kind(&self) -> Kind {
        if self.storage == Storage::List { self.dtype.kind() } else { Kind::Bytes }
    }

    /// Whether a Feature may be left out.
    pub(crate) fn is_optional(&self) -> bool {
        self.nullable
            || self.default.is_some()
            || (self.storage, self.extent) == (Storage::List, Extent::Many)
    }

    /// Checks that `count` values make a whole Feature.
    #[inline]
    pub(crate) fn check_count(&self, count: usize) -> Result<(), String> {
        let width = self.width();
        let fits = if self.extent == Extent::One {
            count == width
        } else {
            width == 1 || count.is_multiple_of(width)
        };
        if fits {
            return Ok(());
        }
        let multiple = if self.extent == Extent::One { "" } else { "a multiple of " };
        Err(format!(
            "the shape {} takes {multiple}{}, but there {}",
            self.describe_shape(),
            values(width),
            are(count)
        ))
    }

    /// Checks an array's or tensor's own shape.
    pub(crate) fn check_shape(&self, shape: &[usize]) -> Result<(), String> {
        let fits = match self.extent {
            Extent::One => shape == self.shape,
            Extent::Many => shape.get(1..) == Some(&self.shape),
            Extent::Any => true,
        };
        fits.then_some(()).ok_or_else(|| {
            format!("the spec has the shape {}, but the value has {shape:?}", self.describe_shape())
        })
    }

    fn describe_shape(&self) -> String {
        let open = (self.extent == Extent::Many).then(|| "-1".to_owned());
        format!(
            "[{}]",
            open.into_iter().chain(self.shape.iter().map(usize::to_string)).collect::<Vec<_>>().join(", ")
        )
    }
}

fn values(count: usize) -> String {
    format!("{count} value{}", if count == 1 { "" } else { "s" })
}

fn are(count: usize) -> String {
    format!("{} {count}", if count == 1 { "is" } else { "are" })
}
