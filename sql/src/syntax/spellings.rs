//! Names match apart from case and outer spaces.

use std::collections::{HashMap, HashSet};

/// A name as it is compared.
pub fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The one spelling that the binder sees of each name, so that names match apart from case.
#[derive(Default)]
pub struct Spellings {
    chosen: HashMap<String, String>,
    /// Names that differ only in case from another of the same table.
    exact: HashSet<String>,
}

impl Spellings {
    /// The spelling of `name`, which is its own if it is the first.
    pub fn spell(&mut self, name: &str) -> String {
        if self.exact.contains(name) {
            return name.into();
        }
        self.chosen.entry(folded(name)).or_insert_with(|| name.into()).clone()
    }

    /// Whether a table or the query has this name.
    pub fn knows(&self, name: &str) -> bool {
        self.exact.contains(name) || self.chosen.contains_key(&folded(name))
    }

    /// The spellings of the columns of one table, which all differ.
    pub fn spell_all<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut taken = HashSet::new();
        let mut spell = |name: &str| {
            let mut spelt = self.spell(name);
            if taken.contains(&spelt) {
                spelt = unused(name, |name| taken.contains(name));
                self.exact.insert(spelt.clone());
            }
            taken.insert(spelt.clone());
            spelt
        };
        names.into_iter().map(&mut spell).collect()
    }
}

/// `name`, or else the first of `name_1`, `name_2` and so on that is not taken.
pub fn unused(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (1..).map(|number| format!("{name}_{number}"));
    [name.to_owned()].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}
