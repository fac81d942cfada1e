//! The configured detectors, checked and compiled.

use std::borrow::Cow;
use std::ops::Range;

use regex_automata::Input;
use regex_automata::meta::Regex;
use toolgate_json::printable;

use crate::builtin::clues;
use crate::escapes::{INNER_LEVELS, decoded, restore_places};
use crate::form::{Confirm, Form, as_found, compile};
use crate::{Action, Detector, Direction, builtin, pattern};

const MAX_DETECTORS: usize = 32;
const MAX_NAME_BYTES: usize = 64;
/// Of a longer text with a match, [`Detectors::hide`] keeps nothing.
const HIDDEN_TEXT_BYTES: usize = 4096;

#[derive(Default)]
pub struct Detectors {
    pub(crate) all: Vec<Compiled>,
    /// The same without anchors, for a text that may quote a value among other things.
    unanchored: Vec<Compiled>,
    /// Matches wherever one of them might. `None` if there are none.
    any: Option<Regex>,
    has_own_pattern: bool,
}

#[derive(Clone)]
pub(crate) struct Compiled {
    pub config: Detector,
    forms: Vec<Form>,
}

/// A match, and its detector's name.
pub(crate) type Found<'d> = (Range<usize>, &'d str);

impl Detectors {
    /// The error continues a sentence that begins with the key's name.
    pub fn new(configs: &[Detector]) -> Result<Self, String> {
        if configs.len() > MAX_DETECTORS {
            return Err(format!("has more than {MAX_DETECTORS} detectors"));
        }
        let mut detectors = Self::default();
        let mut patterns = Vec::new();
        for (config, number) in configs.iter().zip(1..) {
            let name = printable(config.name(), MAX_NAME_BYTES);
            let at_fault =
                |problem| format!("has a fault in detector {number} (`{name}`): {problem}");
            patterns.extend(detectors.add(config).map_err(at_fault)?);
        }
        if !patterns.is_empty() {
            let patterns = Vec::from_iter(patterns.iter().map(String::as_str));
            detectors.any = Some(compile(&patterns).map_err(|_| "has too many large patterns")?);
        }
        Ok(detectors)
    }

    /// The error is worded as that of [`new`](Self::new).
    pub fn check_labels(&self, is_known: impl Fn(&str) -> bool) -> Result<(), String> {
        let mut labels = self.configs().filter_map(|config| config.label.as_deref());
        match labels.find(|label| !is_known(label)) {
            Some(label) => Err(format!("gives `{}`, which is no label", printable(label, 64))),
            None => Ok(()),
        }
    }

    pub fn configs(&self) -> impl Iterator<Item = &Detector> {
        self.all.iter().map(|detector| &detector.config)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn watch(&self, direction: Direction) -> bool {
        self.configs().any(|config| config.action(direction).is_some())
    }

    /// False only if a scan of this JSON text would find nothing. Quicker than that scan.
    pub fn may_match(&self, direction: Direction, json: &str) -> bool {
        self.watch(direction) && self.may_match_text(self.decoded(json).as_deref().unwrap_or(json))
    }

    /// For a log or the evidence: the text without what any detector matches.
    pub fn hide<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if !self.may_match_text(text) {
            return text.into();
        }
        let is_long = text.len() > HIDDEN_TEXT_BYTES;
        let most = if is_long { 1 } else { usize::MAX };
        let mut found = Vec::from_iter(self.unanchored.iter().flat_map(|it| it.find(text, most)));
        if let Some((place, _)) = found.first_mut().filter(|_| is_long) {
            *place = 0..text.len();
        }
        masked(text, found).into()
    }

    pub(crate) fn may_match_text(&self, text: &str) -> bool {
        let mut text = Cow::Borrowed(text);
        for _ in 0..=INNER_LEVELS {
            if self.may_match_as_written(&text) {
                return true;
            }
            let Some(inner) = self.decoded(&text) else { break };
            text = inner.into();
        }
        false
    }

    fn may_match_as_written(&self, text: &str) -> bool {
        let Some(any) = &self.any else { return false };
        if self.has_own_pattern {
            return any.is_match(text);
        }
        clues::stretches(text).into_iter().any(|it| any.is_match(Input::new(text).range(it)))
    }

    /// `None` if decoding could reveal no match.
    fn decoded(&self, text: &str) -> Option<String> {
        (self.has_own_pattern || clues::escapes_matter(text)).then(|| decoded(text))?
    }

    /// Returns its patterns, without anchors.
    fn add(&mut self, config: &Detector) -> Result<Vec<String>, String> {
        let (forms, without_anchors) = match (config.builtin, &config.pattern) {
            (Some(builtin), None) => (builtin::forms(builtin).to_vec(), None),
            (None, Some(written)) => {
                self.has_own_pattern = true;
                let parsed = pattern::parse(written, config.does(Action::Mask))?;
                (vec![(written.as_str(), as_found as Confirm)], pattern::without_anchors(&parsed))
            }
            _ => return Err("give either `builtin` or `pattern`".into()),
        };
        self.check_keys(config)?;
        let compiled = Compiled::new(config, &forms)?;
        self.all.push(compiled.clone());
        let Some(pattern) = without_anchors else {
            self.unanchored.push(compiled);
            return Ok(forms.into_iter().map(|(pattern, _)| pattern.to_owned()).collect());
        };
        self.unanchored.push(Compiled::new(config, &[(&pattern, as_found)])?);
        Ok(vec![pattern])
    }

    fn check_keys(&self, config: &Detector) -> Result<(), &'static str> {
        let name = config.name();
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            Err("`name` must be 1 to 64 letters, digits, `_` and `-`")
        } else if self.configs().any(|other| other.name() == name) {
            Err("an earlier detector has the same name")
        } else if config.arguments.or(config.results).is_none() {
            Err("it would search nothing; set `arguments` or `results`")
        } else if config.does(Action::Label) != config.label.is_some() {
            Err("the key `label` and the action `label` need each other")
        } else {
            Ok(())
        }
    }
}

impl Compiled {
    fn new(config: &Detector, forms: &[(&str, Confirm)]) -> Result<Self, &'static str> {
        let forms = forms.iter().map(|(pattern, confirm)| Form::new(pattern, *confirm));
        let forms = forms.collect::<Result<_, _>>().map_err(|_| "`pattern` is too large")?;
        Ok(Self { config: config.clone(), forms })
    }

    /// At most `most` matches of each form, at each level of escapes.
    pub fn find(&self, text: &str, most: usize) -> Vec<Found<'_>> {
        let places = self.places(text, most, INNER_LEVELS);
        places.into_iter().map(|place| (place, self.config.name())).collect()
    }

    fn places(&self, text: &str, most: usize, levels: usize) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        if let Some(inner) = (levels > 0).then(|| decoded(text)).flatten() {
            places = self.places(&inner, most, levels - 1);
            restore_places(text, places.iter_mut());
        }
        // Before it is decoded, an address after `\n` seems to begin with that `n`.
        let mut inner_ends: Vec<_> = places.iter().map(|place| place.end).collect();
        inner_ends.sort_unstable();
        let own = self.forms.iter().flat_map(|form| form.matches(text).take(most));
        places.extend(own.filter(|place| inner_ends.binary_search(&place.end).is_err()));
        places
    }
}

/// Matches that overlap get one mask.
pub(crate) fn masked(text: &str, mut found: Vec<Found<'_>>) -> String {
    found.sort_by_key(|(place, _)| place.start);
    let mut masked = String::new();
    let mut copied = 0;
    for (place, name) in found {
        if let Some(before) = text.get(copied..place.start) {
            masked.extend([before, "[", name, "]"]);
        }
        copied = copied.max(place.end);
    }
    masked + text.get(copied..).unwrap_or_default()
}
