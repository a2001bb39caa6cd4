//! Emits the grammar of a schema, with one symbol for each set of values that a reply can reach.
//!
//! A symbol is declared when its set is first met and is defined later from a work list, so a
//! recursive schema does not recurse on the stack.

mod arguments;
mod arrays;
mod list;
mod objects;
mod spelling;

use std::collections::HashMap;
use std::rc::Rc;

use super::sets::shape::{Shape, Shapes};
use super::sets::{Set, Sets};
use arguments::Style;
pub(crate) use arguments::translate_arguments;
use spelling::Spelling;

use crate::error::Result;
use crate::grammar::cfg::{Cfg, NOTHING, Symbol};
use crate::grammar::regexes::Regexes;
use crate::json::Json;

/// Returns the symbol for `schema`. `path` is its location in the request's field, for errors.
pub(crate) fn translate(schema: &Json, path: &str, cfg: &mut Cfg) -> Result<Symbol> {
    let mut emitter = SchemaEmitter::new(schema, path, cfg)?;
    let root = emitter.sets.root();
    let start = emitter.symbol(root)?;
    emitter.finish(start, path)
}

pub(super) struct SchemaEmitter<'a, 'c> {
    sets: Sets<'a>,
    spelling: Spelling,
    /// The notation of a tool's arguments, or None for JSON.
    style: Option<Style<'c>>,
    cfg: &'c mut Cfg,
    /// The symbol of each union of shapes. The key is its address, since many references lead to
    /// one union, and `sets` keeps them all alive.
    symbols: HashMap<*const (), Symbol>,
    /// The symbol of each array or object shape, also keyed by address.
    containers: HashMap<*const (), Symbol>,
    /// The symbols that have been declared but not yet defined.
    pending: Vec<(Set, Shapes<'a>, Symbol)>,
}

impl<'a, 'c> SchemaEmitter<'a, 'c> {
    fn new(schema: &'a Json, path: &str, cfg: &'c mut Cfg) -> Result<Self> {
        let spelling =
            Spelling::new(schema, cfg).map_err(|e| e.within(format_args!("at {path}")))?;
        let mut sets = Sets::new(schema, path, spelling.leniency);
        sets.quote_source = cfg.quote_source.clone();
        let (symbols, containers, pending) = Default::default();
        Ok(Self { sets, spelling, style: None, cfg, symbols, containers, pending })
    }

    /// Defines every symbol that has been declared.
    fn finish(mut self, start: Symbol, path: &str) -> Result<Symbol> {
        while let Some((set, shapes, symbol)) = self.pending.pop() {
            self.define(symbol, &shapes).map_err(|error| self.sets.locate(set, error))?;
        }
        self.cfg.require(start, path);
        Ok(start)
    }

    fn symbol(&mut self, set: Set) -> Result<Symbol> {
        let shapes = self.sets.shapes(set)?;
        if shapes.is_empty() {
            return Ok(NOTHING);
        }
        Ok(*self.symbols.entry(Rc::as_ptr(&shapes).cast()).or_insert_with(|| {
            let symbol = self.cfg.declare();
            self.pending.push((set, shapes, symbol));
            symbol
        }))
    }

    /// Adds the rule for a union of shapes. Its JSON scalars share one lexeme, which keeps a long
    /// `enum` cheap.
    fn define(&mut self, symbol: Symbol, shapes: &[Shape<'a>]) -> Result<()> {
        let mut words = Vec::new();
        let mut texts = Vec::new();
        let mut scalars = Vec::new();
        let mut options = self.styled_scalars(shapes)?;
        for shape in shapes {
            self.cfg.spend(1)?;
            let regexes = &mut self.cfg.regexes;
            match shape {
                Shape::Null | Shape::Boolean(_) | Shape::Text(_) | Shape::String(_)
                    if self.style.is_some() => {}
                Shape::Null => words.push("null".to_owned()),
                Shape::Boolean(value) => words.push(value.to_string()),
                Shape::Number(numbers) => {
                    if let Some(only) = numbers.only_spelling() {
                        words.push(only);
                    } else if !Regexes::is_empty(|scratch| numbers.spellings(scratch))? {
                        scalars.push(numbers.spellings(regexes)?);
                    }
                }
                Shape::Text(text) => texts.push(*text),
                Shape::String(strings) if strings.is_empty()? => {}
                Shape::String(strings) => scalars.push(self.spelling.strings(strings, regexes)?),
                Shape::Array(arrays) => options.push(self.once(arrays, Self::array)?),
                Shape::Object(objects) => options.push(self.once(objects, Self::nested_object)?),
            }
        }
        let regexes = &mut self.cfg.regexes;
        scalars.push(regexes.words(words.iter().map(String::as_str).collect()));
        scalars.push(self.spelling.texts(texts, regexes));
        let scalars = regexes.any_of(&scalars);
        options.push(self.cfg.lexeme(scalars));
        let any = self.cfg.any_of(&options);
        self.cfg.add_rule(symbol, &[any]);
        self.cfg.spend(0)
    }

    /// Translates an array or object shape, or reuses its symbol if it has one already.
    fn once<T>(
        &mut self,
        container: &Rc<T>,
        translate: fn(&mut Self, &T) -> Result<Symbol>,
    ) -> Result<Symbol> {
        let address = Rc::as_ptr(container).cast();
        if let Some(&symbol) = self.containers.get(&address) {
            return Ok(symbol);
        }
        let symbol = translate(self, container)?;
        self.containers.insert(address, symbol);
        Ok(symbol)
    }
}
