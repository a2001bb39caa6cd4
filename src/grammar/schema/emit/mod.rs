//! Gives each set of values that a reply can reach a symbol of the grammar.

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

/// `path` is where the schema lies in the request's field.
pub(crate) fn translate(schema: &Json, path: &str, cfg: &mut Cfg) -> Result<Symbol> {
    let mut translation = Translation::new(schema, path, cfg)?;
    let root = translation.sets.root();
    let start = translation.symbol(root)?;
    translation.finish(start, path)
}

pub(super) struct Translation<'a, 'c> {
    sets: Sets<'a>,
    spelling: Spelling,
    /// Where values are a tool's arguments that are not JSON.
    style: Option<Style<'c>>,
    cfg: &'c mut Cfg,
    /// By address, since many references lead to one union. `sets` keeps them all alive.
    symbols: HashMap<*const (), Symbol>,
    /// The same for single arrays and objects.
    containers: HashMap<*const (), Symbol>,
    pending: Vec<(Set, Shapes<'a>, Symbol)>,
}

impl<'a, 'c> Translation<'a, 'c> {
    fn new(schema: &'a Json, path: &str, cfg: &'c mut Cfg) -> Result<Self> {
        let spelling =
            Spelling::new(schema, cfg).map_err(|e| e.within(format_args!("at {path}")))?;
        let sets = Sets::new(schema, path, spelling.leniency);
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

    /// All values without members are one lexeme, which keeps a long `enum` cheap.
    fn define(&mut self, symbol: Symbol, shapes: &[Shape<'a>]) -> Result<()> {
        let (mut words, mut texts) = (Vec::new(), Vec::new());
        let (mut scalars, mut options) = (Vec::new(), self.styled_scalars(shapes)?);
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
