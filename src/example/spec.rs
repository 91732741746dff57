//! What the caller says one feature is. Decoding and encoding both follow it.

use super::Kind;
use super::dtype::DType;
use super::marks::Mark;
use super::partition::Partition;
use crate::error::{Counted, Problem};

/// Where a SequenceExample's list is named when a context feature has the same key.
pub(crate) const LIST_PREFIX: &str = "feature_lists/";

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
    /// With [`Extent::Any`], the dimensions that a value must have, of which `None` is open. Without
    /// any, it may have any shape.
    pub pattern: Vec<Option<usize>>,
    /// With [`Extent::Many`], how the items are divided into nested rows, outermost first.
    pub partitions: Vec<Partition>,
    pub place: Place,
    /// One item, for a Feature that is absent or has no kind: each string, or the numbers' bytes as one.
    pub default: Option<Vec<Vec<u8>>>,
    /// Whether a Feature gives a null if it is absent or has no kind, or is empty and must have one item.
    pub nullable: bool,
    /// The file in which its kind was seen, if it was inferred.
    pub origin: Option<String>,
    /// Whether its bytes values are encoded pictures. That changes only the advice in errors.
    pub holds_pictures: bool,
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
    /// As the lengths of a packed row's segments, in its one bytes value. No file holds this form.
    Marks(Mark),
}

/// How many items a Feature holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    One,
    Many,
    /// A tensor of a shape of its own, whose items are single values.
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
    /// One item of a shape in each record, or with `None` one array of any shape.
    pub(crate) fn plain(name: &str, dtype: DType, shape: Option<Vec<usize>>) -> Self {
        Self {
            name: name.to_owned(),
            key: name.to_owned(),
            dtype,
            storage: Storage::List,
            extent: if shape.is_some() { Extent::One } else { Extent::Any },
            shape: shape.unwrap_or_default(),
            pattern: Vec::new(),
            partitions: Vec::new(),
            place: Place::Context,
            default: None,
            nullable: false,
            origin: None,
            holds_pictures: false,
        }
    }

    /// The values in one item.
    pub(crate) fn width(&self) -> usize {
        self.shape.iter().product()
    }

    /// The keys that it reads: its own, and then those of its partitions.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&*self.key).chain(self.partitions.iter().filter_map(Partition::key))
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
    pub(crate) fn check_count(&self, count: usize) -> Result<(), Problem> {
        let width =
            if self.storage == Storage::Raw { self.width() * self.pattern_width() } else { self.width() };
        let fits = if self.extent == Extent::One {
            count == width
        } else {
            width == 1 || count.is_multiple_of(width)
        };
        if fits {
            return Ok(());
        }
        if self.holds_pictures {
            let hint =
                "use VarLen(Image(...)) for a list of pictures, and encode pixels before you write them";
            return Err(Problem::hinted(
                format!("an Image is one bytes value, but there {}", are(count)),
                hint,
            ));
        }
        let multiple = if self.extent == Extent::One { "" } else { "a multiple of " };
        Err(format!(
            "the shape {} takes {multiple}{}, but there {}",
            self.describe_shape(),
            values(width),
            are(count)
        )
        .into())
    }

    /// Checks an array's or tensor's own shape.
    pub(crate) fn check_shape(&self, shape: &[usize]) -> Result<(), String> {
        let fits = match self.extent {
            Extent::One => shape == self.shape,
            Extent::Many => shape.get(1..) == Some(&self.shape),
            Extent::Any if self.pattern.is_empty() => true,
            Extent::Any => {
                let fits =
                    |(size, wanted): (&usize, &Option<usize>)| wanted.is_none_or(|wanted| wanted == *size);
                shape.len() == self.pattern.len() && shape.iter().zip(&self.pattern).all(fits)
            }
        };
        fits.then_some(()).ok_or_else(|| {
            format!("the spec has the shape {}, but the value has {shape:?}", self.describe_shape())
        })
    }

    /// The shape that `count` values have under a pattern with one open dimension.
    pub(crate) fn shape_for(&self, count: usize) -> Vec<usize> {
        self.pattern.iter().map(|size| size.unwrap_or(count / self.pattern_width())).collect()
    }

    /// How many dimensions a value has, unless that is open too.
    pub(crate) fn rank(&self) -> usize {
        self.dimensions().count()
    }

    fn pattern_width(&self) -> usize {
        self.pattern.iter().flatten().product()
    }

    fn dimensions(&self) -> impl Iterator<Item = Option<usize>> {
        let open = (self.extent == Extent::Many).then_some(None);
        open.into_iter().chain(self.shape.iter().copied().map(Some)).chain(self.pattern.iter().copied())
    }

    fn describe_shape(&self) -> String {
        let sizes = self.dimensions().map(|size| size.map_or("-1".to_owned(), |size| size.to_string()));
        format!("[{}]", sizes.collect::<Vec<_>>().join(", "))
    }
}

fn values(count: usize) -> Counted<'static, usize> {
    Counted(count, "value")
}

fn are(count: usize) -> String {
    format!("{} {count}", if count == 1 { "is" } else { "are" })
}

/// The reason and the hint for a record that has a spec's key only in the other place, if that is an error.
pub(crate) fn misplacement(name: &str, is_list: bool) -> Option<(&'static str, &'static str)> {
    match is_list {
        false => Some(("it is a feature list in this record", "wrap its spec in FeatureList")),
        // Such a name says that the context is known to have the key too.
        true if name.starts_with(LIST_PREFIX) => None,
        true => Some(("it is not a feature list in this record", "take its spec out of FeatureList")),
    }
}
