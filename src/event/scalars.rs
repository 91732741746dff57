//! The scalars of many event files as one table, in two halves: records are decoded in any order,
//! and then merged in file order, because a tensor may owe its plugin to an earlier event.

use std::collections::{HashMap, HashSet};

use super::{Data, Event, What};
use crate::error::{Error, ErrorKind, excerpt};
use crate::memory::{self, Allocated, TryVec};

/// What some consecutive records say about scalars.
#[derive(Default)]
pub(crate) struct Points {
    tags: Names,
    points: Vec<Point>,
}

struct Point {
    tag: u32,
    step: i64,
    wall_time: f64,
    value: Option<f64>,
    /// Whether the plugin that it names is `scalars`, if it names one.
    declares: Option<bool>,
    is_tensor: bool,
}

impl Points {
    /// Keeps only the `wanted` tags, if there is such a choice. An error comes with its record's index.
    pub(crate) fn decode<'a>(
        records: impl Iterator<Item = &'a [u8]>,
        wanted: Option<&HashSet<String>>,
    ) -> Result<Self, (usize, Error)> {
        let mut all = Self::default();
        for (index, record) in records.enumerate() {
            all.add(record, wanted).map_err(|error| (index, error))?;
        }
        Ok(all)
    }

    fn add(&mut self, record: &[u8], wanted: Option<&HashSet<String>>) -> Result<(), Error> {
        let Event { wall_time, step, what } = Event::decode(record)?;
        let What::Summary(values) = what else { return Ok(()) };
        for value in values.iter().filter(|value| wanted.is_none_or(|tags| tags.contains(value.tag))) {
            let declares = value.plugin.map(|plugin| plugin.name == "scalars");
            let (number, is_tensor) = (value.data.as_scalar(), matches!(value.data, Data::Tensor(_)));
            if declares == Some(true) && is_tensor && number.is_none() {
                let reason = "it is marked as a scalar, but is not one real number".to_owned();
                return Err(Error::from(ErrorKind::Conversion { feature: excerpt(value.tag), reason })
                    .with_hint("leave it out of tags"));
            }
            if number.is_some() || declares.is_some() {
                let tag = self.tags.number(value.tag)?;
                self.points.try_push(Point { tag, step, wall_time, value: number, declares, is_tensor })?;
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct ScalarColumns {
    pub tag_names: Names,
    /// Whether the first plugin that a run named for a tag was `scalars`.
    first_plugins: HashMap<(u32, u32), bool>,
    pub runs: Vec<u32>,
    pub tags: Vec<u32>,
    pub steps: Vec<i64>,
    pub wall_times: Vec<f64>,
    pub values: Vec<f64>,
}

impl ScalarColumns {
    pub(crate) fn add(&mut self, run: u32, Points { tags, points }: Points) -> Allocated {
        let tags = memory::collect(tags.names.iter().map(|name| self.tag_names.number(name)))?;
        self.first_plugins.try_reserve(tags.len())?;
        for point in points {
            let tag = tags[point.tag as usize];
            if let Some(is_scalars) = point.declares {
                self.first_plugins.entry((run, tag)).or_insert(is_scalars);
            }
            let is_scalar =
                || point.declares.or_else(|| self.first_plugins.get(&(run, tag)).copied()) == Some(true);
            if let Some(value) = point.value.filter(|_| !point.is_tensor || is_scalar()) {
                self.runs.try_push(run)?;
                self.tags.try_push(tag)?;
                self.steps.try_push(point.step)?;
                self.wall_times.try_push(point.wall_time)?;
                self.values.try_push(value)?;
            }
        }
        Ok(())
    }
}

/// Numbers names in the order in which they first come.
#[derive(Default)]
pub(crate) struct Names {
    pub names: Vec<String>,
    numbers: HashMap<String, u32>,
    last: u32,
}

impl Names {
    fn number(&mut self, name: &str) -> Allocated<u32> {
        // A training loop logs its tags in the same order at every step.
        let next = if self.last as usize + 1 < self.names.len() { self.last + 1 } else { 0 };
        let is_next = self.names.get(next as usize).is_some_and(|known| known == name);
        self.last = if is_next { next } else { self.look_up(name)? };
        Ok(self.last)
    }

    fn look_up(&mut self, name: &str) -> Allocated<u32> {
        if let Some(number) = self.numbers.get(name) {
            return Ok(*number);
        }
        let number = u32::try_from(self.names.len()).map_err(|_| memory::NoMemory)?;
        self.numbers.try_reserve(1)?;
        self.names.try_push(memory::copy_text(name)?)?;
        self.numbers.insert(memory::copy_text(name)?, number);
        Ok(number)
    }
}
