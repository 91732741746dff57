//! Why a feature's value could not be decoded, before it is known which feature that is.

use crate::error::{Error, ErrorKind};
use crate::memory::{NoMemory, budget};
use crate::proto::Unparsed;

pub(crate) enum Flaw {
    Unparsed(Unparsed),
    /// It is not what was asked for.
    Unfit(String),
    /// Together with the values before it, it needs more filling than is allowed.
    Overfilled,
}

impl Flaw {
    /// The two functions word the errors that concern the value itself.
    #[cold]
    pub(crate) fn into_error(
        self,
        unparsed: impl FnOnce(Unparsed) -> Error,
        unfit: impl FnOnce(String) -> Error,
    ) -> Error {
        match self {
            Self::Unparsed(cause) => unparsed(cause),
            Self::Unfit(reason) => unfit(reason),
            Self::Overfilled => ErrorKind::OutOfMemory(format!(
                "more than {} MiB of repeated values would have to be filled in, which is the limit for \
                 one record or batch; smaller batches may fit",
                budget::FILLED_VALUES >> 20
            ))
            .into(),
        }
    }
}

impl From<Unparsed> for Flaw {
    fn from(cause: Unparsed) -> Self {
        Self::Unparsed(cause)
    }
}

impl From<NoMemory> for Flaw {
    fn from(shortage: NoMemory) -> Self {
        Self::Unparsed(shortage.into())
    }
}

impl From<String> for Flaw {
    fn from(reason: String) -> Self {
        Self::Unfit(reason)
    }
}
