//! Sets of JSON values, with intersection and difference.
//!
//! A set stays an unevaluated term until its shapes are asked for. Terms are interned, so a
//! recursive schema has finitely many. Evaluation follows only the keywords that apply to the same
//! value, and leaves the sets of its members as terms.

pub(super) mod arrays;
pub(super) mod document;
pub(super) mod formats;
pub(super) mod keywords;
pub(super) mod numbers;
pub(super) mod objects;
pub(super) mod pattern;
pub(super) mod shape;
pub(super) mod strings;

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexSet;

use crate::error::{Code, Error, Result};
use crate::grammar::spans::QuoteSource;
use crate::json::Json;
use arrays::Arrays;
use document::{Document, Place};
use numbers::Numbers;
use objects::Objects;
use pattern::Pattern;
use shape::{Except, Shape, Shapes};
use strings::Strings;

/// What a schema's `x-guidance` lets go unenforced.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Leniency {
    None,
    /// `oneOf` is read as `anyOf`.
    OneOf,
    Anything,
}

const MAX_DEPTH: usize = 200;
const MAX_STEPS: usize = 2_000_000;
/// How far into their members two sets are compared, to show that they share no value.
const COMPARED_DEPTH: usize = 4;

/// A set of JSON values, as the index of its [`Term`] in [`Sets`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Set(usize);

pub(crate) const ANY_VALUE: Set = Set(0);
pub(crate) const NO_VALUE: Set = Set(1);

/// The unevaluated definition of a set.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Schema(Place),
    /// The set that holds only the JSON value at this place.
    Constant(Place),
    /// An intersection. Its parts keep their order, which becomes the order of properties.
    All(Vec<Set>),
    Not(Set),
}

/// A set of values of one JSON type, in a form that is closed under intersection.
pub(crate) trait TypedSet<'a>: Sized {
    fn and(&self, other: &Self, sets: &mut Sets<'a>) -> Result<Self>;

    /// Tries to prove that the sets share no value, looking `depth` levels into their members.
    /// False means only that no proof was found.
    fn are_disjoint(&self, other: &Self, sets: &mut Sets<'a>, depth: usize) -> Result<bool>;

    /// Whether the set holds every value of its type.
    fn is_universal(&self) -> bool;
}

/// Owns the sets of one schema, caches their shapes and limits the work spent on them.
pub(crate) struct Sets<'a> {
    pub document: Document<'a>,
    pub leniency: Leniency,
    pub quote_source: Option<Rc<QuoteSource>>,
    /// The compiled patterns, keyed by their source.
    pub patterns: HashMap<String, Rc<Pattern>>,
    terms: IndexSet<Term>,
    /// The shapes of each evaluated set. None marks an evaluation in progress, to detect cycles.
    shapes: HashMap<Set, Option<Shapes<'a>>>,
    emptiness: HashMap<(Set, usize), bool>,
    /// The shapes of `ANY_VALUE`, which are recognized by address to skip needless work.
    pub any_shapes: Shapes<'a>,
    depth: usize,
    steps: usize,
}

impl<'a> Sets<'a> {
    pub fn new(schema: &'a Json, path: &str, leniency: Leniency) -> Self {
        let any_shapes: Shapes<'a> = Rc::new([
            Shape::Null,
            Shape::Boolean(true),
            Shape::Boolean(false),
            Shape::Number(Except::all_of(Numbers::default())),
            Shape::String(Except::all_of(Strings::default())),
            Shape::Array(Except::all_of(Arrays::default())),
            Shape::Object(Except::all_of(Objects::default())),
        ]);
        Self {
            document: Document::new(schema, path),
            leniency,
            quote_source: None,
            patterns: HashMap::new(),
            terms: IndexSet::from([Term::All(Vec::new()), Term::Not(ANY_VALUE)]),
            shapes: [(ANY_VALUE, Some(any_shapes.clone())), (NO_VALUE, Some([].into()))].into(),
            emptiness: HashMap::new(),
            any_shapes,
            depth: 0,
            steps: 0,
        }
    }

    pub fn root(&mut self) -> Set {
        self.schema(Document::ROOT)
    }

    pub fn fail(&self, code: Code, place: Place, what: &str) -> Error {
        Error::new(code, format!("at {}: {what}", self.document.path(place)))
    }

    /// Prefixes an error with the path of the set's schema, unless it has a path already.
    pub fn locate(&self, set: Set, error: Error) -> Error {
        match &self.terms[set.0] {
            _ if error.to_string().starts_with("at ") => error,
            Term::Schema(place) | Term::Constant(place) => {
                error.within(format_args!("at {}", self.document.path(*place)))
            }
            Term::All(parts) => parts.first().map_or(error.clone(), |&p| self.locate(p, error)),
            Term::Not(inner) => self.locate(*inner, error),
        }
    }

    /// Charges `steps` to the work budget, and fails once that is used up.
    pub fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps <= MAX_STEPS {
            return Ok(());
        }
        let message = format!("its keywords combine past the limit of {MAX_STEPS} steps");
        Err(Error::new(Code::LimitExceeded, message))
    }

    pub fn term(&mut self, term: Term) -> Set {
        Set(self.terms.insert_full(term).0)
    }

    /// The set of the schema at `place`. Bare references are followed at once, however many.
    pub fn schema(&mut self, mut place: Place) -> Set {
        while self.spend(1).is_ok() {
            match self.document.json(place) {
                Json::Bool(false) => return NO_VALUE,
                Json::Bool(true) => return ANY_VALUE,
                Json::Object(members) if members.is_empty() => return ANY_VALUE,
                _ => {}
            }
            let Some(target) = self.bare_reference(place) else { break };
            place = target;
        }
        self.term(Term::Schema(place))
    }

    /// Returns the intersection of `sets`, without evaluating it.
    pub fn all(&mut self, sets: impl IntoIterator<Item = Set>) -> Set {
        let mut parts = IndexSet::new();
        for set in sets {
            match &self.terms[set.0] {
                Term::All(inner) => parts.extend(inner),
                _ => parts.extend([set]),
            }
        }
        self.steps += parts.len();
        match parts.len() {
            _ if parts.contains(&NO_VALUE) => NO_VALUE,
            1 => parts[0],
            _ => self.term(Term::All(parts.into_iter().collect())),
        }
    }

    pub fn not(&mut self, set: Set) -> Set {
        if let Term::Not(inner) = self.terms[set.0] { inner } else { self.term(Term::Not(set)) }
    }

    /// Evaluates a set to a union of shapes, and caches the result.
    pub fn shapes(&mut self, set: Set) -> Result<Shapes<'a>> {
        let fault = match self.shapes.get(&set) {
            Some(Some(shapes)) => return Ok(shapes.clone()),
            Some(None) => Error::new(
                Code::InvalidGrammar,
                "$ref leads back here with no object or array in between",
            ),
            None if self.depth == MAX_DEPTH => Error::new(
                Code::LimitExceeded,
                format!("$ref, allOf and their like nest past the limit of {MAX_DEPTH} levels"),
            ),
            None => {
                self.shapes.insert(set, None);
                self.depth += 1;
                let shapes = self.evaluate(set);
                self.depth -= 1;
                self.shapes.remove(&set);
                self.shapes.extend(shapes.as_ref().ok().map(|found| (set, Some(found.clone()))));
                return shapes.map_err(|error| self.locate(set, error));
            }
        };
        Err(self.locate(set, fault))
    }

    fn evaluate(&mut self, set: Set) -> Result<Shapes<'a>> {
        self.spend(1)?;
        let any = self.any_shapes.clone();
        match self.terms[set.0].clone() {
            Term::Schema(place) => self.read(place),
            Term::Constant(place) => self.constant(place).map(|shape| [shape].into()),
            Term::Not(inner) => self.shapes(inner).and_then(|inner| self.subtract(&any, &inner)),
            Term::All(parts) => parts.into_iter().try_fold(any, |so_far, part| {
                // Subtracting leaves alone what the other set does not touch, and its spelling too.
                match self.terms[part.0] {
                    Term::Not(inner) => self.shapes(inner).and_then(|s| self.subtract(&so_far, &s)),
                    _ => self.shapes(part).and_then(|shapes| self.intersect(&so_far, &shapes)),
                }
            }),
        }
    }

    /// Tries to prove a set empty, looking `depth` levels into its members. Returns false if there
    /// is no proof, as for a set that is still being evaluated.
    pub fn is_empty(&mut self, set: Set, depth: usize) -> bool {
        let Some(depth) = depth.checked_sub(1) else { return set == NO_VALUE };
        if let Some(&is_empty) = self.emptiness.get(&(set, depth)) {
            return is_empty;
        }
        let Ok(shapes) = self.shapes(set) else { return false };
        let is_empty = shapes.iter().all(|shape| {
            match shape {
                Shape::Array(arrays) => arrays.base.are_disjoint(&arrays.base, self, depth),
                Shape::Object(objects) => objects.base.are_disjoint(&objects.base, self, depth),
                Shape::String(strings) => strings.is_empty(),
                _ => Ok(false),
            }
            .unwrap_or(false)
        });
        self.emptiness.insert((set, depth), is_empty);
        is_empty
    }

    pub fn share_no_value(&mut self, a: Set, b: Set) -> bool {
        let both = self.all([a, b]);
        self.is_empty(both, COMPARED_DEPTH)
    }

    pub fn intersect(&mut self, left: &Shapes<'a>, right: &Shapes<'a>) -> Result<Shapes<'a>> {
        if Rc::ptr_eq(left, &self.any_shapes) {
            return Ok(right.clone());
        }
        if Rc::ptr_eq(right, &self.any_shapes) {
            return Ok(left.clone());
        }
        self.spend(left.len().saturating_mul(right.len()).div_ceil(4))?;
        let mut shapes = Vec::new();
        for a in left.iter() {
            for b in right.iter() {
                shapes.extend(self.intersect_shapes(a, b)?);
            }
        }
        Ok(shapes.into())
    }

    fn intersect_shapes(&mut self, a: &Shape<'a>, b: &Shape<'a>) -> Result<Option<Shape<'a>>> {
        use Shape::*;
        Ok(match (a, b) {
            (Null, Null) => Some(Null),
            (Boolean(a), Boolean(b)) => (a == b).then_some(Boolean(*a)),
            (Text(a), Text(b)) => (a == b).then_some(Text(a)),
            (Text(text), String(strings)) | (String(strings), Text(text)) => {
                strings.contains(text).then_some(Text(text))
            }
            (Number(a), Number(b)) => self.both(a, b)?.map(Number),
            (String(a), String(b)) => self.both(a, b)?.map(String),
            (Array(a), Array(b)) => self.both(a, b)?.map(Array),
            (Object(a), Object(b)) => self.both(a, b)?.map(Object),
            _ => None,
        })
    }

    fn both<T: TypedSet<'a>>(
        &mut self,
        a: &Except<T>,
        b: &Except<T>,
    ) -> Result<Option<Rc<Except<T>>>> {
        self.spend(1 + a.excluded.len() + b.excluded.len())?;
        // The depth is 0 so that a member which no value reaches is not evaluated.
        if a.base.are_disjoint(&b.base, self, 0)? {
            return Ok(None);
        }
        let base = Rc::new(a.base.and(&b.base, self)?);
        Ok(Some(Rc::new(Except { base, excluded: [&a.excluded[..], &b.excluded].concat() })))
    }

    pub fn subtract(&mut self, from: &Shapes<'a>, taken: &[Shape<'a>]) -> Result<Shapes<'a>> {
        let mut shapes = from.to_vec();
        for taken in taken {
            self.spend(shapes.len().div_ceil(4))?;
            let mut rest = Vec::new();
            for shape in shapes {
                self.subtract_shape(shape, taken, &mut rest)?;
            }
            shapes = rest;
        }
        Ok(shapes.into())
    }

    fn subtract_shape(
        &mut self,
        from: Shape<'a>,
        taken: &Shape<'a>,
        rest: &mut Vec<Shape<'a>>,
    ) -> Result<()> {
        use Shape::*;
        match (&from, taken) {
            (Number(a), Number(b)) => rest.extend(self.without(a, b)?.into_iter().map(Number)),
            (String(a), String(b)) => rest.extend(self.without(a, b)?.into_iter().map(String)),
            (Array(a), Array(b)) => rest.extend(self.without(a, b)?.into_iter().map(Array)),
            (Object(a), Object(b)) => rest.extend(self.without(a, b)?.into_iter().map(Object)),
            (String(a), Text(text)) if a.contains(text) => {
                let b = Except::all_of(Strings::only(text));
                rest.extend(self.without(a, &b)?.into_iter().map(String));
            }
            // Here `from` is a single value or does not overlap `taken`, so it is kept or dropped
            // whole.
            _ => rest.extend(self.intersect_shapes(&from, taken)?.is_none().then_some(from)),
        }
        Ok(())
    }

    /// Subtracts `b` from `a`, by the identity `a - (b - e) = (a - b) | (a & b & e)`.
    fn without<T: TypedSet<'a>>(
        &mut self,
        a: &Rc<Except<T>>,
        b: &Except<T>,
    ) -> Result<Vec<Rc<Except<T>>>> {
        self.spend(1 + a.excluded.len())?;
        if self.are_disjoint(&*a.base, &b.base)? {
            return Ok(vec![a.clone()]);
        }
        let mut parts = Vec::new();
        if !b.base.is_universal() {
            let excluded = a.excluded.iter().chain([&b.base]).cloned().collect();
            parts.push(Rc::new(Except { base: a.base.clone(), excluded }));
        }
        for spared in &b.excluded {
            let shared = a.base.and(&b.base, self)?;
            if !self.are_disjoint(&shared, spared)? {
                let base = Rc::new(shared.and(spared, self)?);
                parts.push(Rc::new(Except { base, excluded: a.excluded.clone() }));
            }
        }
        Ok(parts)
    }

    pub fn are_disjoint<T: TypedSet<'a>>(&mut self, a: &T, b: &T) -> Result<bool> {
        self.spend(1)?;
        a.are_disjoint(b, self, COMPARED_DEPTH)
    }

    /// Returns the excluded sets that may overlap the base, without duplicates.
    pub fn overlapping<T: TypedSet<'a>>(&mut self, set: &Except<T>) -> Result<Vec<Rc<T>>> {
        let mut found: Vec<Rc<T>> = Vec::new();
        for excluded in &set.excluded {
            let is_new = !found.iter().any(|other| Rc::ptr_eq(other, excluded));
            if is_new && !self.are_disjoint(&*set.base, excluded)? {
                found.push(excluded.clone());
            }
        }
        Ok(found)
    }
}
