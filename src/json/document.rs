//! A JSON text that can be changed in one place, while the rest stays as it was typed.

use std::ops::Range;

use super::reader::{Reader, parse};
use super::value::Json;
use crate::error::{Code, Result};

/// The way to a value: the index of a member or an item, at each level from the root down.
pub(crate) type Path = Vec<usize>;

struct Node {
    /// The key, if this is the value of a member.
    key: Option<String>,
    /// Where the member begins, with its key.
    start: usize,
    value: Range<usize>,
    children: Vec<Node>,
}

pub(crate) struct Document {
    byte_order_mark: &'static str,
    text: String,
    root: Node,
}

fn read_node(reader: &mut Reader<'_>, text: &str) -> Result<Node> {
    let (first, start) = (reader.peek(), reader.position());
    let mut children: Vec<Node> = Vec::new();
    match first {
        Some(b'[') => {
            reader.items(&mut |reader| read_node(reader, text).map(|item| children.push(item)))?
        }
        Some(b'{') => reader.members(&mut |reader, key| {
            let after = children.last().map_or(start, |last| last.value.end);
            let start = after + text[after..].find('"').unwrap_or(0);
            children.push(Node { key: Some(key.into()), start, ..read_node(reader, text)? });
            Ok(())
        })?,
        _ => reader.skip()?,
    }
    Ok(Node { key: None, start, value: start..reader.position(), children })
}

fn read_root(text: &str) -> Result<Node> {
    Reader::whole(text, Code::InvalidJson, |reader| read_node(reader, text))
}

impl Document {
    pub fn new(text: &str) -> Result<Self> {
        let (byte_order_mark, text) =
            text.strip_prefix('\u{FEFF}').map_or(("", text), |rest| ("\u{FEFF}", rest));
        Ok(Self { byte_order_mark, text: text.into(), root: read_root(text)? })
    }

    pub fn into_text(self) -> String {
        format!("{}{}", self.byte_order_mark, self.text)
    }

    fn node(&self, path: &[usize]) -> &Node {
        path.iter().fold(&self.root, |node, &index| &node.children[index])
    }

    /// A value as it is written.
    pub fn source(&self, path: &[usize]) -> &str {
        &self.text[self.node(path).value.clone()]
    }

    pub fn value(&self, path: &[usize]) -> Json {
        parse(self.source(path)).expect("the whole text has been read")
    }

    pub fn is_object(&self, path: &[usize]) -> bool {
        self.source(path).starts_with('{')
    }

    pub fn key(&self, path: &[usize]) -> &str {
        self.node(path).key.as_deref().unwrap_or_default()
    }

    /// Where a member begins, in bytes.
    pub fn start(&self, path: &[usize]) -> usize {
        self.node(path).start
    }

    /// Where each line begins, in bytes.
    pub fn line_starts(&self) -> Vec<usize> {
        [0].into_iter().chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect()
    }

    /// The members of an object, or the items of a list.
    pub fn children(&self, path: &[usize]) -> impl Iterator<Item = Path> + use<> {
        let path = path.to_vec();
        (0..self.node(&path).children.len()).map(move |index| [&path[..], &[index]].concat())
    }

    fn splice(&mut self, range: Range<usize>, text: &str) -> Result<()> {
        self.text.replace_range(range, text);
        read_root(&self.text).map(|root| self.root = root)
    }

    pub fn replace(&mut self, path: &[usize], json: &str) -> Result<()> {
        self.splice(self.node(path).value.clone(), json)
    }

    /// Adds a last member to an object or, without a key, a last item to a list. It is laid out
    /// like the one before it.
    pub fn append(&mut self, path: &[usize], key: Option<&str>, json: &str) -> Result<Path> {
        let Node { start, value, children, .. } = self.node(path);
        let new = key.map_or_else(|| json.into(), |key| format!("{}: {json}", Json::text(key)));
        let added = [path, &[children.len()]].concat();
        if let Some(last) = children.last() {
            let before = &self.text[..last.start];
            let gap = &before[before.trim_ascii_end().len()..];
            let gap = if gap.is_empty() { " " } else { gap };
            self.splice(last.value.end..last.value.end, &format!(",{gap}{new}"))?;
        } else if path.is_empty() || self.source(&[]).contains('\n') {
            let line = self.text[..*start].rsplit('\n').next().unwrap_or_default();
            let indent = &line[..line.len() - line.trim_ascii_start().len()];
            let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
            let inside = format!("{newline}{indent}  {new}{newline}{indent}");
            self.splice(value.start + 1..value.end - 1, &inside)?;
        } else {
            self.splice(value.start + 1..value.end - 1, &new)?;
        }
        Ok(added)
    }

    /// Removes members or items. That moves the paths of those that follow them.
    pub fn remove(&mut self, mut paths: Vec<Path>) -> Result<()> {
        paths.sort();
        paths.dedup();
        for path in paths.iter().rev() {
            let (&index, parent) = path.split_last().expect("the root is never removed");
            let Node { value, children, .. } = self.node(parent);
            let range = match (children[..index].last(), children.get(index + 1)) {
                (_, Some(next)) => children[index].start..next.start,
                (Some(before), None) => before.value.end..children[index].value.end,
                (None, None) => value.start + 1..value.end - 1,
            };
            self.splice(range, "")?;
        }
        Ok(())
    }
}
