//! Finds where a request's keys stand in its text.

use super::Editor;
use crate::json::Path;
use crate::params::fields::Field;
use crate::params::read::entries::Entries;
use crate::params::read::keys::{Key, classify, is_listed};
use crate::spelling::same_key;

/// The objects of which the reader takes single members, such as `reasoning.effort`.
const PARTLY_READ: &str = "text reasoning thinking load_params model";

impl Editor<'_> {
    /// The member that has this key, in any spelling.
    pub(super) fn member(&self, object: &[usize], name: &str) -> Option<Path> {
        self.document.children(object).find(|path| same_key(self.document.key(path), name))
    }

    /// The objects whose members are settings, from the root on.
    pub(super) fn holders(&self) -> Vec<Path> {
        let mut holders = vec![Path::new()];
        let mut next = 0;
        while let Some(holder) = holders.get(next) {
            let holds = |path: &Path| {
                let key = self.document.key(path);
                self.document.is_object(path)
                    && (matches!(classify(key), Key::Wrapper) || same_key(key, "search"))
            };
            holders.extend(self.document.children(holder).filter(holds));
            next += 1;
        }
        holders
    }

    /// Each key that the reader may look at, as a diagnostic would name it, with its value's place.
    pub(super) fn keys(&self) -> Vec<(String, Path)> {
        let document = &self.document;
        let mut keys = Vec::new();
        for path in self.holders().iter().flat_map(|holder| document.children(holder)) {
            let key = document.key(&path);
            if is_listed(PARTLY_READ, key) {
                keys.extend(
                    document
                        .children(&path)
                        .map(|inner| (format!("{key}.{}", document.key(&inner)), inner)),
                );
            }
            keys.push((key.to_owned(), path));
        }
        for (key, pair) in self.lm_studio_pairs() {
            keys.extend(self.member(&pair, "value").map(|value| (key, value)));
        }
        keys
    }

    /// The first value that is not null under this key.
    pub(super) fn find(&self, name: &str) -> Option<Path> {
        let mut places =
            self.keys().into_iter().filter(|(key, _)| same_key(key, name)).map(|found| found.1);
        places.find(|path| self.document.source(path) != "null")
    }

    /// Every value that writes `field`, under any of its names.
    pub(super) fn places(&self, field: Field) -> Vec<Path> {
        let request = self.document.value(&[]);
        let entries = Entries::of(&request).unwrap_or_default();
        let own: Vec<_> = entries.list.iter().filter(|entry| entry.sets(field)).collect();
        let is_own = |(key, _): &(String, Path)| own.iter().any(|entry| same_key(&entry.key, key));
        self.keys().into_iter().filter(is_own).map(|found| found.1).collect()
    }

    /// The holder with the most settings, which is where a new one belongs. In a tie it is the inner one.
    pub(super) fn busiest_holder(&self) -> Path {
        let settings = |holder: &Path| {
            let keys =
                self.document.children(holder).map(|path| classify(self.document.key(&path)));
            keys.filter(|key| matches!(key, Key::Setting(_))).count()
        };
        let is_general = |holder: &Path| {
            !is_listed("structured_outputs guided_decoding extra_body", self.document.key(holder))
        };
        self.holders().into_iter().filter(is_general).max_by_key(settings).unwrap_or_default()
    }
}
