//! Indexes a schema's JSON document, to resolve references and to give errors a path.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use crate::json::{Json, pointer_to};

/// Identifies one JSON value within a [`Document`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Place(usize);

struct Node<'a> {
    json: &'a Json,
    parent: Option<Place>,
    /// The index of the first child. The children of an object or a list are contiguous.
    first_child: usize,
}

/// A JSON document, flattened in breadth-first order.
pub(crate) struct Document<'a> {
    nodes: Vec<Node<'a>>,
    root_path: String,
    /// The subschemas that `$id`, `id` and `$anchor` give a name.
    named: HashMap<String, Place>,
    /// Finds a member by its object and key. A linear search would be quadratic in a document that
    /// refers to each of many definitions.
    members: HashMap<(Place, &'a str), Place>,
}

impl<'a> Document<'a> {
    pub const ROOT: Place = Place(0);

    pub fn new(root: &'a Json, root_path: &str) -> Self {
        let mut nodes = vec![Node { json: root, parent: None, first_child: 0 }];
        let mut named = HashMap::new();
        let mut members = HashMap::new();
        let mut index = 0;
        while let Some(&Node { json, .. }) = nodes.get(index) {
            let place = Place(index);
            nodes[index].first_child = nodes.len();
            let child = |json| Node { json, parent: Some(place), first_child: 0 };
            if let Json::List(items) = json {
                nodes.extend(items.iter().map(child));
            }
            for (key, value) in json.members() {
                members.insert((place, key.as_str()), Place(nodes.len()));
                nodes.push(child(value));
                match (key.as_str(), value.as_str()) {
                    ("$id" | "id", Some(id)) => named.entry(id.trim_end_matches('#').to_owned()),
                    ("$anchor", Some(anchor)) => named.entry(format!("#{anchor}")),
                    _ => continue,
                }
                .or_insert(place);
            }
            index += 1;
        }
        Self { nodes, root_path: root_path.to_owned(), named, members }
    }

    pub fn json(&self, place: Place) -> &'a Json {
        self.nodes[place.0].json
    }

    /// An object's member, unless it is null.
    pub fn member(&self, place: Place, key: &str) -> Option<Place> {
        self.members.get(&(place, key)).copied().filter(|&member| *self.json(member) != Json::Null)
    }

    /// The members of an object, or the items of a list.
    pub fn children(&self, place: Place) -> impl Iterator<Item = Place> + use<> {
        let Node { json, first_child, .. } = self.nodes[place.0];
        let count = if let Json::List(items) = json { items.len() } else { json.members().len() };
        (first_child..first_child + count).map(Place)
    }

    /// Returns the JSON pointer to `place`, for an error message.
    pub fn path(&self, place: Place) -> String {
        let Some(parent) = self.nodes[place.0].parent else { return self.root_path.clone() };
        let index = place.0 - self.nodes[parent.0].first_child;
        let key = self.json(parent).members().get(index).map(|member| member.0.clone());
        pointer_to(&self.path(parent), &key.unwrap_or_else(|| index.to_string()))
    }

    /// Returns the target of a `$ref` at `from`. Nothing outside the document is ever fetched.
    pub fn resolve(&self, from: Place, reference: &str) -> Option<Place> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return self.named.get(reference).or(self.named.get(&format!("#{fragment}"))).copied();
        }
        let pointer = percent_decode_str(fragment).decode_utf8().ok()?;
        let mut around = std::iter::successors(Some(from), |place| self.nodes[place.0].parent);
        let id_of = |place| self.json(self.member(place, "$id")?).as_str();
        if address.is_empty() {
            // Many schemas give each part an id, and still count their pointers from the root.
            let resource = around.find(|&place| id_of(place).is_some_and(|id| id.contains(':')));
            let within = resource.and_then(|resource| self.follow(resource, &pointer));
            return within.or_else(|| self.follow(Self::ROOT, &pointer));
        }
        let beside = |place| Some(format!("{}/{address}", id_of(place)?.rsplit_once('/')?.0));
        let mut names = [address.to_owned()].into_iter().chain(around.filter_map(beside));
        self.follow(names.find_map(|name| self.named.get(&name).copied())?, &pointer)
    }

    fn follow(&self, start: Place, pointer: &str) -> Option<Place> {
        pointer.split('/').skip(1).try_fold(start, |place, step| match self.json(place) {
            Json::List(_) => self.children(place).nth(step.parse().ok()?),
            _ => self.member(place, &step.replace("~1", "/").replace("~0", "~")),
        })
    }
}
