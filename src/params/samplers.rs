//! llama.cpp's `samplers`: one list that orders the stages and turns the others off.

use super::choices::{Named, Penalty, repeated};
use super::filters::Filter;
use super::read::keys::is_listed;
use super::setting::{Criteria, Fault, Read, Setting};
use crate::error::Code;
use crate::json::Json;
use crate::spelling::same_key;

/// One entry of a `samplers` list, which llama.cpp calls the sampler chain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Link {
    /// The repetition, presence and frequency penalties, which llama.cpp runs as one sampler.
    Penalties,
    Dry,
    Filter(Filter),
}

/// Lists each link with its letter in a compact sequence such as "edskypmxt", and its names.
pub(crate) fn links() -> impl Iterator<Item = (Link, char, &'static [&'static str])> {
    let filters = Filter::ALL.iter().filter_map(|&filter| {
        filter.spec().llama_cpp.map(|(letter, names)| (Link::Filter(filter), letter, names))
    });
    [(Link::Penalties, 'e', &["penalties"][..]), (Link::Dry, 'd', &["dry"])]
        .into_iter()
        .chain(filters)
}

/// The samplers that logitwise lacks. A chain may list them, because that alone does not turn them
/// on. The settings that would turn them on are refused.
const UNSUPPORTED: &str = "tfs_z tfs f top_a";

fn is_letter(letter: char) -> bool {
    links().any(|link| link.1 == letter) || letter == 'f'
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Samplers(pub Option<Vec<Link>>);

impl Link {
    fn find(name: &str) -> Option<Self> {
        let matches = |(_, letter, names): &(Link, char, &[&str])| {
            name.chars().eq([*letter]) || names.iter().any(|known| same_key(known, name))
        };
        links().find(matches).map(|entry| entry.0)
    }

    pub fn penalties(self) -> &'static [Penalty] {
        match self {
            Self::Penalties => &[Penalty::Repetition, Penalty::PresenceFrequency],
            Self::Dry => &[Penalty::Dry],
            Self::Filter(_) => &[],
        }
    }

    /// Returns the link's filter if it has a place in `filter_order`. The filters in `Filter::LAST`
    /// have none: they run last wherever they are listed.
    pub fn ordered_filter(self) -> Option<Filter> {
        match self {
            Self::Filter(filter) if !Filter::LAST.contains(&filter) => Some(filter),
            _ => None,
        }
    }
}

impl Setting for Samplers {
    fn reads_blank(blank: &Json) -> bool {
        matches!(blank, Json::List(_))
    }

    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        // A list longer than this repeats a name, so the rest need not be read. The margin leaves
        // room for the samplers that logitwise lacks.
        let most = links().count() + 16;
        let names: Vec<Json> = match json.as_str() {
            Some(text) if text.chars().all(is_letter) && !is_listed(UNSUPPORTED, text) => {
                match Link::find(text) {
                    Some(_) => vec![json.clone()],
                    None => text.chars().take(most).map(|c| Json::Text(c.into())).collect(),
                }
            }
            Some(text) => text.split([';', ',']).take(most).map(Json::text).collect(),
            None => json.items().iter().take(most).cloned().collect(),
        };
        let mut links: Vec<Link> = Vec::new();
        for name in names
            .iter()
            .filter(|name| !name.as_str().is_some_and(|name| is_listed(UNSUPPORTED, name)))
        {
            let Some(link) = name.as_str().and_then(Link::find) else {
                let known: Vec<&str> = self::links().map(|link| link.2[0]).collect();
                let allowed = format!("made of {}", known.join(", "));
                return Err(Fault::expected(Code::Unsupported, &allowed, name));
            };
            let is_last = matches!(link, Link::Filter(filter) if Filter::LAST.contains(&filter));
            if links.contains(&link) && !is_last {
                return Err(repeated(name));
            }
            if let (Link::Penalties | Link::Dry, Some(filter)) =
                (link, links.iter().find_map(|link| link.ordered_filter()))
            {
                let message = format!(
                    "puts {} after {}; penalties come before every filter",
                    name.quoted(),
                    filter.name()
                );
                return Err(Fault::new(Code::Unsupported, message));
            }
            links.push(link);
        }
        Ok(Self(Some(links)))
    }

    fn write(&self) -> Json {
        let name = |link: &Link| links().find(|entry| entry.0 == *link).map(|e| e.2[0]);
        let list = |links: &Vec<Link>| links.iter().filter_map(name).map(Json::text).collect();
        self.0.as_ref().map_or(Json::Null, |links| Json::List(list(links)))
    }
}
