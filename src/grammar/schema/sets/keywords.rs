//! Reads a schema's keywords as shapes.

use std::rc::Rc;

use super::arrays::Arrays;
use super::document::Place;
use super::numbers::Numbers;
use super::objects::Objects;
use super::shape::{Counts, Except, Shape, Shapes};
use super::strings::Strings;
use super::{ANY_VALUE, Leniency, NO_VALUE, Set, Sets, Term};
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::json::schema::is_assertion;

const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
/// Keywords whose meaning depends on how a validator came to them.
const DYNAMIC: [&str; 2] = ["$dynamicRef", "$recursiveRef"];
/// Keywords that evaluate members themselves. Beside one of them, `unevaluatedProperties` and
/// `unevaluatedItems` no longer mean the same as `additionalProperties` and `items`.
const EVALUATING: [&str; 7] =
    ["$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "contains"];

impl<'a> Sets<'a> {
    pub fn expected(&self, place: Place, what: &str) -> Error {
        let message = format!("expected {what}, got {}", self.document.json(place).quoted());
        self.fail(Code::InvalidGrammar, place, &message)
    }

    /// Refuses a keyword that cannot be enforced, unless the schema's `x-guidance` is lenient.
    pub fn cannot_enforce(&self, place: Place, what: &str) -> Result<()> {
        match self.leniency {
            Leniency::Anything => Ok(()),
            _ => Err(self.fail(Code::InvalidGrammar, place, &format!("{what} cannot be enforced"))),
        }
    }

    pub fn text(&self, place: Place) -> Result<&'a str> {
        self.document.json(place).as_str().ok_or_else(|| self.expected(place, "text"))
    }

    pub fn items(&self, place: Place) -> Result<Vec<Place>> {
        match self.document.json(place) {
            Json::List(_) => Ok(self.document.children(place).collect()),
            _ => Err(self.expected(place, "a list")),
        }
    }

    /// The members of the object under `keyword`, if there is one.
    pub fn entries(&self, place: Place, keyword: &str) -> Result<Vec<(&'a str, Place)>> {
        let Some(map) = self.document.member(place, keyword) else { return Ok(Vec::new()) };
        let Json::Object(members) = self.document.json(map) else {
            return Err(self.expected(map, "an object"));
        };
        Ok(members.iter().map(|member| &*member.0).zip(self.document.children(map)).collect())
    }

    pub fn subschema(&mut self, place: Place, keyword: &str) -> Option<Set> {
        self.document.member(place, keyword).map(|schema| self.schema(schema))
    }

    pub fn counts(&self, place: Place, [min, max]: [&str; 2]) -> Result<Counts> {
        let count = |place| match *self.document.json(place) {
            Json::Integer(count @ 0..) => Ok(count as f64),
            Json::Float(count) if count >= 0.0 && count.fract() == 0.0 => Ok(count),
            _ => Err(self.expected(place, "a whole number >= 0")),
        };
        let read = |keyword| self.document.member(place, keyword).map(count).transpose();
        // No output is anywhere near this long.
        const ENDLESS: f64 = (1 << 30) as f64;
        Ok(Counts {
            min: read(min)?.map_or(0, |min| min.min(ENDLESS) as u32),
            max: read(max)?.filter(|&max| max < ENDLESS).map(|max| max as u32),
        })
    }

    /// The schema for whatever no other keyword has named: `keyword`'s, or else `unevaluated`'s.
    pub fn others(&mut self, place: Place, keyword: &str, unevaluated: &str) -> Result<Set> {
        if let Some(others) = self.subschema(place, keyword) {
            return Ok(others);
        }
        let others = self.subschema(place, unevaluated).unwrap_or(ANY_VALUE);
        match EVALUATING.iter().find(|keyword| self.document.member(place, keyword).is_some()) {
            Some(beside) if others != ANY_VALUE => self
                .cannot_enforce(place, &format!("{unevaluated} beside {beside}"))
                .map(|()| ANY_VALUE),
            _ => Ok(others),
        }
    }

    /// Returns the target of a schema whose only assertion is a `$ref` to another schema.
    pub fn bare_reference(&self, place: Place) -> Option<Place> {
        let reference = self.document.json(self.document.member(place, "$ref")?).as_str()?;
        let mut keys = self.document.json(place).members().iter().map(|member| &*member.0);
        let target = self.document.resolve(place, reference).filter(|&target| target != place);
        target.filter(|_| keys.all(|key| key == "$ref" || !is_assertion(key)))
    }

    /// Evaluates the schema at `place` to a union of shapes.
    pub fn read(&mut self, place: Place) -> Result<Shapes<'a>> {
        let Json::Object(members) = self.document.json(place) else {
            return Err(self.expected(place, "a schema, which is an object or a boolean"));
        };
        // Properties come in the order in which they are written, here and in the subschemas.
        let position = |keys: &[&str]| members.iter().position(|(key, _)| keys.contains(&&**key));
        let own_at = position(&["properties", "additionalProperties"]).or(position(&["required"]));
        let mut shapes = self.any_shapes.clone();
        let keywords = members.iter().zip(self.document.children(place));
        for (index, ((keyword, value), at)) in keywords.enumerate() {
            if index == own_at.unwrap_or(0) {
                let own = self.read_types(place)?;
                shapes = self.intersect(&shapes, &own)?;
            }
            if *value != Json::Null || keyword == "const" {
                shapes = self.apply(shapes, place, keyword, at)?;
            }
        }
        let shapes = self.apply_conditions(shapes, place)?;
        // Beside a `$ref` or its like, there is no `type` for `nullable` to add to.
        if self.is_nullable(place)
            && self.document.member(place, "type").is_none()
            && !self.has_constants(place)
        {
            return self.union(&[shapes, [Shape::Null].into()]);
        }
        Ok(shapes)
    }

    /// Whether the schema has `nullable: true`, which is OpenAPI's way to allow null.
    fn is_nullable(&self, place: Place) -> bool {
        self.document.json(place).get("nullable") == Some(&Json::Bool(true))
    }

    fn has_constants(&self, place: Place) -> bool {
        ["enum", "const"].iter().any(|keyword| self.document.member(place, keyword).is_some())
    }

    /// Returns the shapes that `type` allows, each narrowed by the keywords for its type.
    fn read_types(&mut self, place: Place) -> Result<Shapes<'a>> {
        let is_about_a_type = |key: &str| is_assertion(key) && !EVALUATING[..4].contains(&key);
        if !self.document.json(place).members().iter().any(|member| is_about_a_type(&member.0)) {
            return Ok(self.any_shapes.clone());
        }
        let mut types = Vec::new();
        if let Some(at) = self.document.member(place, "type") {
            for name in self.items(at).unwrap_or_else(|_| vec![at]) {
                let known = self.text(name).ok().filter(|name| TYPES.contains(name));
                types.push(known.ok_or_else(|| self.expected(name, &TYPES.join(", ")))?);
            }
            types.extend(self.is_nullable(place).then_some("null"));
        } else {
            types.extend(TYPES.into_iter().filter(|&name| name != "integer"));
        }
        let quote = self.document.member(place, "x-quote").filter(|_| !types.contains(&"string"));
        if let Some(at) = quote.filter(|&at| *self.document.json(at) == Json::Bool(true)) {
            return Err(self.expected(at, "on a string; for a list, mark its items"));
        }
        let mut shapes = Vec::new();
        for name in TYPES.into_iter().filter(|name| types.contains(name)) {
            match name {
                "null" => shapes.push(Shape::Null),
                "boolean" => shapes.extend([true, false].map(Shape::Boolean)),
                "string" => shapes.push(Shape::String(Except::all_of(Strings::read(self, place)?))),
                "array" => shapes.push(Shape::Array(Arrays::read(self, place)?)),
                "object" => shapes.push(Shape::Object(Except::all_of(Objects::read(self, place)?))),
                _ => {
                    let numbers = Numbers::read(self, place, name == "integer")?;
                    shapes.push(Shape::Number(Except::all_of(numbers)));
                }
            }
        }
        Ok(shapes.into())
    }

    /// Returns the shape that holds only the JSON value at `place`.
    pub fn constant(&mut self, place: Place) -> Result<Shape<'a>> {
        let members = self.document.children(place).map(|at| self.term(Term::Constant(at)));
        let members: Vec<Set> = members.collect();
        Ok(match self.document.json(place) {
            Json::Null => Shape::Null,
            Json::Bool(value) => Shape::Boolean(*value),
            Json::Text(text) => Shape::Text(text),
            Json::List(_) => Shape::Array(Except::all_of(Arrays::only(members))),
            Json::Object(entries) => {
                let keys = entries.iter().map(|entry| &*entry.0);
                Shape::Object(Except::all_of(Objects::only(keys.zip(members).collect())))
            }
            _ => Shape::Number(Except::all_of(Numbers::only(self, place)?)),
        })
    }

    fn shapes_at(&mut self, place: Place) -> Result<Shapes<'a>> {
        let set = self.schema(place);
        self.shapes(set)
    }

    fn union(&mut self, options: &[Shapes<'a>]) -> Result<Shapes<'a>> {
        self.spend(options.iter().map(|option| option.len()).sum())?;
        let any = options.iter().find(|option| Rc::ptr_eq(option, &self.any_shapes));
        Ok(any.cloned().unwrap_or_else(|| options.concat().into()))
    }

    /// Narrows `shapes` by a keyword that applies another schema or a constant to the same value.
    fn apply(
        &mut self,
        shapes: Shapes<'a>,
        place: Place,
        keyword: &str,
        at: Place,
    ) -> Result<Shapes<'a>> {
        let demand = match keyword {
            "const" => [self.constant(at)?].into(),
            "enum" => {
                self.items(at)?.into_iter().map(|at| self.constant(at)).collect::<Result<_>>()?
            }
            "$ref" => {
                let target = self.document.resolve(place, self.text(at)?);
                self.shapes_at(target.ok_or_else(|| self.expected(at, "a part of this schema"))?)?
            }
            "allOf" => {
                let parts: Vec<Set> =
                    self.items(at)?.into_iter().map(|at| self.schema(at)).collect();
                let all = self.all(parts);
                self.shapes(all)?
            }
            "anyOf" | "oneOf" => {
                let options = self.items(at)?.into_iter().map(|at| self.shapes_at(at));
                let mut options = options.collect::<Result<Vec<_>>>()?;
                if keyword == "oneOf" && self.leniency == Leniency::None {
                    options = self.make_exclusive(&options)?;
                }
                self.union(&options)?
            }
            _ if DYNAMIC.contains(&keyword) => {
                return self.cannot_enforce(place, keyword).map(|()| shapes);
            }
            _ => return Ok(shapes),
        };
        self.intersect(&shapes, &demand)
    }

    /// Subtracts all the other options from each one, since `oneOf` allows only one match.
    fn make_exclusive(&mut self, options: &[Shapes<'a>]) -> Result<Vec<Shapes<'a>>> {
        let mut alone = options.to_vec();
        for (index, option) in alone.iter_mut().enumerate() {
            for other in options[..index].iter().chain(&options[index + 1..]) {
                *option = self.subtract(option, other)?;
            }
        }
        Ok(alone)
    }

    /// Applies `not`, `if` and the dependency keywords. They come last, so that they do not reorder
    /// properties.
    fn apply_conditions(&mut self, mut shapes: Shapes<'a>, place: Place) -> Result<Shapes<'a>> {
        if self.leniency == Leniency::Anything {
            return Ok(shapes);
        }
        if let Some(not) = self.document.member(place, "not") {
            shapes = self.shapes_at(not).and_then(|not| self.subtract(&shapes, &not))?;
        }
        if let Some(condition) = self.document.member(place, "if") {
            let [then, otherwise] = ["then", "else"].map(|key| self.subschema(place, key));
            let condition = self.shapes_at(condition)?;
            let met = self.intersect(&shapes, &condition)?;
            let unmet = self.subtract(&shapes, &condition)?;
            let mut branch = |shapes, demand: Option<Set>| {
                let demand = self.shapes(demand.unwrap_or(ANY_VALUE))?;
                self.intersect(&shapes, &demand)
            };
            let branches = [branch(met, then)?, branch(unmet, otherwise)?];
            shapes = self.union(&branches)?;
        }
        for keyword in ["dependencies", "dependentRequired", "dependentSchemas"] {
            for (key, demand) in self.entries(place, keyword)? {
                shapes = self.apply_dependency(&shapes, key, demand)?;
            }
        }
        Ok(shapes)
    }

    /// Requires an object that has `key` to meet the schema, or to have the keys, given at `at`.
    fn apply_dependency(
        &mut self,
        shapes: &Shapes<'a>,
        key: &'a str,
        at: Place,
    ) -> Result<Shapes<'a>> {
        let objects = |objects| -> Shapes<'a> { [Shape::Object(Except::all_of(objects))].into() };
        let demand = match self.items(at) {
            Ok(keys) => objects(Objects::with(
                keys.into_iter().map(|at| self.text(at)).collect::<Result<_>>()?,
            )),
            Err(_) => self.shapes_at(at)?,
        };
        let with_key = self.intersect(shapes, &objects(Objects::with([key].into())))?;
        let without_key =
            self.intersect(shapes, &objects(Objects::listing([(key, NO_VALUE)].into())))?;
        let other_types = shapes.iter().filter(|shape| !matches!(shape, Shape::Object(_)));
        let parts =
            [self.intersect(&with_key, &demand)?, without_key, other_types.cloned().collect()];
        self.union(&parts)
    }
}
