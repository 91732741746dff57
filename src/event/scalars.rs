//! The scalars of many event files as one table, in two halves: records are decoded in any order,
//! and then merged in file order, because a tensor may owe its plugin to an earlier event.

use std::collections::{HashMap, HashSet};

use super::{Data, Event, What};
use crate::error::{Error, ErrorKind};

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
            let Event { wall_time, step, what } = Event::decode(record).map_err(|error| (index, error))?;
            let What::Summary(values) = what else { continue };
            for value in values.iter().filter(|value| wanted.is_none_or(|tags| tags.contains(value.tag))) {
                let declares = value.plugin.map(|plugin| plugin.name == "scalars");
                let (number, is_tensor) = (value.data.as_scalar(), matches!(value.data, Data::Tensor(_)));
                if declares == Some(true) && is_tensor && number.is_none() {
                    let reason = "it is marked as a scalar, but is not one real number; leave it out of tags"
                        .to_owned();
                    return Err((
                        index,
                        ErrorKind::Conversion { feature: value.tag.to_owned(), reason }.into(),
                    ));
                }
                if number.is_some() || declares.is_some() {
                    let tag = all.tags.number(value.tag);
                    all.points.push(Point { tag, step, wall_time, value: number, declares, is_tensor });
                }
            }
        }
        Ok(all)
    }
}

#[derive(Default)]
pub(crate) struct Table {
    pub tag_names: Names,
    /// Whether the first plugin that a run named for a tag was `scalars`.
    first_plugins: HashMap<(u32, u32), bool>,
    pub runs: Vec<u32>,
    pub tags: Vec<u32>,
    pub steps: Vec<i64>,
    pub wall_times: Vec<f64>,
    pub values: Vec<f64>,
}

impl Table {
    pub(crate) fn add(&mut self, run: u32, Points { tags, points }: Points) {
        let tags: Vec<_> = tags.names.iter().map(|name| self.tag_names.number(name)).collect();
        for point in points {
            let tag = tags[point.tag as usize];
            if let Some(is_scalars) = point.declares {
                self.first_plugins.entry((run, tag)).or_insert(is_scalars);
            }
            let is_scalar =
                || point.declares.or_else(|| self.first_plugins.get(&(run, tag)).copied()) == Some(true);
            if let Some(value) = point.value.filter(|_| !point.is_tensor || is_scalar()) {
                self.runs.push(run);
                self.tags.push(tag);
                self.steps.push(point.step);
                self.wall_times.push(point.wall_time);
                self.values.push(value);
            }
        }
    }
}

/// Numbers names in the order in which they first come.
#[derive(Default)]
pub(crate) struct Names {
    pub names: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Names {
    fn number(&mut self, name: &str) -> u32 {
        self.numbers.get(name).copied().unwrap_or_else(|| {
            let number = u32::try_from(self.names.len()).expect("so many names do not fit in memory");
            self.names.push(name.to_owned());
            self.numbers.insert(name.to_owned(), number);
            number
        })
    }
}
