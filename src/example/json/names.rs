//! What each name stands for, throughout the input.
//!
//! JSON does not tell 3 from 3.0, nor our typed lists from other objects, so a first pass finds the one
//! meaning of each name.

use std::borrow::Cow;
use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use super::value::{Json, Members, member, place_of};
use crate::error::{Error, Result};
use crate::example::Kind;
use crate::example::encode::refuse;
use crate::example::key_choice::KeyChoice;
use crate::memory::{self, Allocated, TryVec};

/// Whether something that could be one of `cat`'s forms is an ordinary object, which it then is everywhere.
#[derive(Clone, Copy, Default, PartialEq)]
enum Meaning {
    #[default]
    Open,
    Form,
    Ordinary,
}

impl Meaning {
    /// Returns whether this one is a form, and sets `is_stale` if earlier ones were mistaken for that.
    fn is_form(&mut self, could_be: bool, is_stale: &mut bool) -> bool {
        *is_stale |= *self == Self::Form && !could_be;
        *self = if could_be && *self != Self::Ordinary { Self::Form } else { Self::Ordinary };
        *self == Self::Form
    }
}

#[derive(Default)]
pub(super) struct Name {
    pub text: String,
    /// That of its bare values.
    pub kind: Option<Kind>,
    /// Whether the user has asked for floats, and accepts their rounding.
    pub is_rounded: bool,
    is_list: bool,
    is_feature: bool,
    objects: Meaning,
    objects_in_lists: Meaning,
    /// The keys of the objects in its lists, sorted.
    fields: Vec<String>,
}

/// A value that becomes one feature or feature list.
pub(super) struct Entry<'a> {
    pub name: usize,
    pub value: Json<'a>,
    /// Whether it was gathered from the objects in a list.
    is_gathered: bool,
}

#[derive(Clone, Copy, Default)]
struct Scope {
    is_kept: bool,
    is_gathered: bool,
}

pub(super) struct Names {
    pub all: Vec<Name>,
    places: HashMap<String, usize>,
    floats: Vec<String>,
    choice: Arc<KeyChoice>,
    lines: Meaning,
    is_stale: bool,
}

impl Names {
    pub(super) fn new(floats: Vec<String>, choice: Arc<KeyChoice>) -> Self {
        Self {
            all: Vec::new(),
            places: HashMap::new(),
            floats,
            choice,
            lines: Meaning::Open,
            is_stale: false,
        }
    }

    /// If some objects were mistaken for forms, forgets what followed from that and returns true.
    pub(super) fn start_over(&mut self) -> bool {
        for name in self.all.iter_mut().filter(|_| self.is_stale) {
            (name.kind, name.is_list, name.is_feature) =
                (name.is_rounded.then_some(Kind::Float), false, false);
        }
        mem::take(&mut self.is_stale)
    }

    /// For a line that stands for a record that is no Example: its text, and whether that is base64.
    pub(super) fn payload<'m>(&mut self, line: &'m Members<'_>) -> Option<(&'m str, bool)> {
        let Json::Text(text) = member(line, "$text").or_else(|| member(line, "$base64"))? else {
            return None;
        };
        self.lines.is_form(line.len() == 1, &mut self.is_stale).then(|| (&**text, line[0].0 == "$base64"))
    }

    /// Nested objects give `outer/inner`, and nulls are left out.
    pub(super) fn entries<'a>(&mut self, line: Members<'a>) -> Result<Vec<Entry<'a>>> {
        let mut entries = memory::with_capacity(line.len())?;
        self.add_entries("", line, Scope::default(), &mut entries)?;
        Ok(entries)
    }

    fn add_entries<'a>(
        &mut self,
        prefix: &str,
        members: Members<'a>,
        outer: Scope,
        entries: &mut Vec<Entry<'a>>,
    ) -> Result<()> {
        for (key, mut value) in members {
            let text = if prefix.is_empty() { key } else { joined(prefix, &key)?.into() };
            let Some(is_kept) = self.choice.enter(&text, outer.is_kept) else { continue };
            if !is_kept && !self.choice.keeps_inside(&text) {
                continue;
            }
            let (place, scope) = (self.place(&text)?, Scope { is_kept, ..outer });
            let name = &mut self.all[place];
            match &mut value {
                Json::Null => continue,
                Json::Object(inner) if !name.objects.is_form(is_form(inner), &mut self.is_stale) => {
                    self.add_entries(&joined(&text, "/")?, mem::take(inner), scope, entries)?;
                    continue;
                }
                Json::List(_) => {
                    if let Some(fields) = name.fields_of(&mut value, scope.is_gathered, &mut self.is_stale)? {
                        let scope = Scope { is_gathered: true, ..scope };
                        self.add_entries(&joined(&text, "/")?, fields, scope, entries)?;
                        continue;
                    }
                }
                _ => {}
            }
            if is_kept {
                entries.try_push(Entry { name: place, value, is_gathered: scope.is_gathered })?;
            }
        }
        Ok(())
    }

    fn place(&mut self, text: &str) -> Allocated<usize> {
        if let Some(place) = self.places.get(text) {
            return Ok(*place);
        }
        let is_rounded = self.floats.iter().any(|name| name == text);
        let kind = is_rounded.then_some(Kind::Float);
        self.all.try_push(Name { text: memory::copy_text(text)?, kind, is_rounded, ..Name::default() })?;
        self.places.try_reserve(1)?;
        self.places.insert(memory::copy_text(text)?, self.all.len() - 1);
        Ok(self.all.len() - 1)
    }
}

impl Name {
    /// A list of ordinary objects as an object of lists. An empty list gives one for each known field.
    fn fields_of<'a>(
        &mut self,
        list: &mut Json<'a>,
        is_gathered: bool,
        is_stale: &mut bool,
    ) -> Result<Option<Members<'a>>> {
        let (mut objects, mut has_others) = (Vec::new(), false);
        find_objects(list, &mut objects, &mut has_others)?;
        let mut keys = Vec::new();
        if objects.is_empty() {
            if has_others || self.fields.is_empty() {
                return Ok(None);
            }
            keys = memory::collect(self.fields.iter().map(|key| memory::copy_text(key).map(Cow::Owned)))?;
        } else if self.objects_in_lists.is_form(!is_gathered && are_steps(list), is_stale) {
            return Ok(None);
        } else if has_others {
            return Err(refuse(&self.text, "its list mixes objects with other values"));
        }
        for object in objects {
            keys.try_extend(object.iter().map(|(key, _)| key.clone()))?;
        }
        keys.sort_unstable();
        keys.dedup();
        for key in &keys {
            if let Err(place) = self.fields.binary_search_by(|known| (**known).cmp(key)) {
                self.fields.make_room(1)?;
                self.fields.insert(place, memory::copy_text(key)?);
            }
        }
        memory::collect(keys.into_iter().map(|key| take_field(list, &key).map(|field| (key, field))))
            .map(Some)
            .map_err(Error::from)
    }

    /// The steps, if the value is a feature list.
    pub(super) fn steps<'v, 'a>(&self, value: &'v Json<'a>) -> Option<&'v [Json<'a>]> {
        match value {
            Json::Object(form) => match member(form, "steps")? {
                Json::List(steps) => Some(steps),
                _ => None,
            },
            // An empty list belongs with the lists of lists that its name has elsewhere.
            Json::List(items) if items.is_empty() => (self.is_list && !self.is_feature).then_some(&[]),
            Json::List(items) => {
                let first = items.iter().find(|item| !matches!(item, Json::Null))?;
                matches!(first, Json::List(_) | Json::Object(_)).then_some(items)
            }
            _ => None,
        }
    }

    pub(super) fn note(&mut self, entry: &Entry<'_>) -> Result<()> {
        if matches!(&entry.value, Json::List(items) if items.is_empty()) {
            return Ok(());
        }
        let Some(steps) = self.steps(&entry.value) else {
            self.is_feature = true;
            return self.note_cell(&entry.value, entry.is_gathered);
        };
        self.is_list = true;
        // An object that lacks a list of its own gives a step with no kind, as in Arrow.
        let mut steps = steps.iter().filter(|step| !(entry.is_gathered && matches!(step, Json::Null)));
        steps.try_for_each(|step| self.note_cell(step, false))
    }

    fn note_cell(&mut self, cell: &Json<'_>, is_gathered: bool) -> Result<()> {
        let items = match cell {
            Json::Object(_) => &[],
            Json::List(items) => &**items,
            single => std::slice::from_ref(single),
        };
        for item in items {
            let kind = match item {
                Json::Int(_) | Json::Large(_) => Kind::Int64,
                Json::Float(_) => Kind::Float,
                Json::Text(_) => Kind::Bytes,
                Json::Null if is_gathered => {
                    let reason = "only some objects of a list have it, so its values would not line up";
                    return Err(refuse(&self.text, reason));
                }
                Json::Null => {
                    return Err(refuse(&self.text, "its list holds nulls, which an Example cannot store"));
                }
                _ => return Err(refuse(&self.text, "its lists are nested deeper than an Example can hold")),
            };
            self.kind = Some(match (self.kind.unwrap_or(kind), kind) {
                (known, _) if known == kind => kind,
                (Kind::Bytes, _) | (_, Kind::Bytes) => {
                    return Err(refuse(&self.text, "it is text in one place and a number in another"));
                }
                _ => Kind::Float,
            });
        }
        Ok(())
    }
}

fn joined(start: &str, end: &str) -> Allocated<String> {
    let mut text = String::new();
    text.try_reserve(start.len() + end.len())?;
    text.extend([start, end]);
    Ok(text)
}

/// A typed list's type and items.
pub(super) fn typed<'v, 'a>(form: &'v Members<'a>) -> Option<(&'v str, &'v [Json<'a>])> {
    match &form[..] {
        [(key, Json::List(items))] if ["int64", "float32", "text", "base64"].contains(&&**key) => {
            Some((key, items))
        }
        _ => None,
    }
}

fn is_cell(form: &Members<'_>) -> bool {
    form.is_empty() || typed(form).is_some()
}

/// Whether the only objects in a list are typed steps.
fn are_steps(list: &Json<'_>) -> bool {
    let is_step = |step: &Json<'_>| match step {
        Json::List(items) => !items.iter().any(|item| matches!(item, Json::Object(_))),
        Json::Object(form) => is_cell(form),
        _ => true,
    };
    matches!(list, Json::List(steps) if steps.iter().all(is_step))
}

fn is_form(object: &Members<'_>) -> bool {
    let Some(list @ Json::List(steps)) = member(object, "steps") else { return is_cell(object) };
    let has_key = matches!(member(object, "key"), Some(Json::Text(_)));
    object.len() == 1 + usize::from(has_key)
        && steps.iter().all(|step| matches!(step, Json::List(_) | Json::Object(_)))
        && are_steps(list)
}

/// Goes through lists at any depth. `has_others` is set by what is neither an object nor null.
fn find_objects<'v, 'a>(
    value: &'v Json<'a>,
    found: &mut Vec<&'v Members<'a>>,
    has_others: &mut bool,
) -> Allocated {
    match value {
        Json::List(items) => items.iter().try_for_each(|item| find_objects(item, found, has_others))?,
        Json::Object(members) => found.try_push(members)?,
        Json::Null => {}
        _ => *has_others = true,
    }
    Ok(())
}

/// Moves one field out of the objects, in lists of the same shape. A list of nothing but nulls is null.
fn take_field<'a>(value: &mut Json<'a>, key: &str) -> Allocated<Json<'a>> {
    Ok(match value {
        Json::Object(members) => {
            place_of(members, key).map_or(Json::Null, |place| mem::take(&mut members[place].1))
        }
        Json::List(items) => match memory::collect(items.iter_mut().map(|item| take_field(item, key)))? {
            fields if !fields.is_empty() && fields.iter().all(|field| matches!(field, Json::Null)) => {
                Json::Null
            }
            fields => Json::List(fields),
        },
        _ => Json::Null,
    })
}
