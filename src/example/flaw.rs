//! Why a feature's value could not be decoded, before it is known which feature that is.

use crate::error::{Error, ErrorKind, Problem};
use crate::memory::{NoMemory, budget};
use crate::proto::Unparsed;

pub(crate) enum Flaw {
    Unparsed(Unparsed),
    /// It is not what was asked for.
    Unfit(Problem),
    /// Together with the values before it, it needs more filling than is allowed.
    Overfilled,
}

impl Flaw {
    /// The two functions word the errors that concern the value itself.
    #[cold]
    pub(crate) fn into_error(
        self,
        unparsed: impl FnOnce(Unparsed) -> Error,
        unfit: impl FnOnce(Problem) -> Error,
    ) -> Error {
        match self {
            Self::Unparsed(cause) => unparsed(cause),
            Self::Unfit(problem) => unfit(problem),
            Self::Overfilled => Error::from(ErrorKind::OutOfMemory(format!(
                "more than {} MiB of repeated values would have to be filled in, which is the limit for \
                 one record or batch",
                budget::FILLED_VALUES >> 20
            )))
            .with_hint("smaller batches may fit"),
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

impl<T: Into<Problem>> From<T> for Flaw {
    fn from(problem: T) -> Self {
        Self::Unfit(problem.into())
    }
}
