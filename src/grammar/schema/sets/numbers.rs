//! Sets of numbers, and the digits that spell them. Bounds are compared as decimals, exactly.

use std::cmp::Ordering;

use llguidance::derivre::RegexAst;

use super::document::Place;
use super::shape::Except;
use super::{Sets, TypedSet};
use crate::error::Result;
use crate::grammar::regexes::{NO_TEXT, Regex, Regexes};
use crate::json::Json;

/// Left unbounded, a weak model writes digits until the length limit.
const MAX_DIGITS: usize = 40;
const WHOLE: &str = "(0|[1-9][0-9]*)";
const FRACTION: &str = r"(\.[0-9]+)?";
/// An exponent small enough that a double holds the number even after `MAX_DIGITS` digits.
const EXPONENT: &str = r"[eE](-[0-9]+|\+?0*([0-9]{1,2}|1[0-9]{2}|2[0-5][0-9]))";
/// The larger exponents that a double holds if only one digit precedes the point.
const LARGE_EXPONENT: &str = r"[eE]\+?0*(2[6-9][0-9]|30[0-7])";

/// An exact decimal number. It has no leading or trailing zeros, except for a `whole` of "0", and
/// zero is never negative.
#[derive(Clone, PartialEq, Eq)]
struct Decimal {
    is_negative: bool,
    whole: String,
    fraction: String,
}

impl Decimal {
    fn read(sets: &Sets<'_>, place: Place) -> Result<Self> {
        let text = match *sets.document.json(place) {
            Json::Integer(value) => value.to_string(),
            // Adding 0 turns -0 into 0.
            Json::Float(value) if value.is_finite() => (value + 0.0).to_string(),
            _ => return Err(sets.expected(place, "a number")),
        };
        Ok(Self::of(&text))
    }

    fn of(text: &str) -> Self {
        let digits = text.trim_start_matches('-');
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        Self { is_negative: digits != text, whole: whole.into(), fraction: fraction.into() }
    }

    fn is_zero(&self) -> bool {
        self.whole == "0" && self.fraction.is_empty()
    }

    fn compare(&self, other: &Self) -> Ordering {
        let size = |of: &Self| (of.whole.len(), of.whole.clone(), of.fraction.clone());
        match (self.is_negative, other.is_negative) {
            (false, false) => size(self).cmp(&size(other)),
            (true, true) => size(other).cmp(&size(self)),
            (left, right) => right.cmp(&left),
        }
    }

    fn digits(&self) -> String {
        let point = if self.fraction.is_empty() { "" } else { "." };
        format!("{}{point}{}", self.whole, self.fraction)
    }

    /// Matches the unsigned spellings of this number's magnitude.
    fn same_magnitude(&self, regexes: &mut Regexes) -> Regex {
        let zeros = if self.fraction.is_empty() { r"(\.0+)?" } else { "0*" };
        let parts = [regexes.literal(&self.digits()), regexes.known(zeros)];
        regexes.sequence(&parts)
    }

    /// Matches the unsigned spellings of larger magnitudes, which have a longer whole part or a
    /// higher digit at the first difference.
    fn larger_magnitudes(&self, regexes: &mut Regexes) -> Regex {
        let after_all = if self.fraction.is_empty() { r"\.0*[1-9][0-9]*" } else { "0*[1-9][0-9]*" };
        let mut larger = regexes.known(after_all);
        for (index, digit) in self.digits().char_indices().rev() {
            let rest = match self.whole.len().checked_sub(index + 1) {
                Some(whole_digits) => format!("[0-9]{{{whole_digits}}}{FRACTION}"),
                None => "[0-9]*".to_owned(),
            };
            let higher = match digit.to_digit(10) {
                Some(digit @ 0..9) => regexes.known(&format!("[{}-9]{rest}", digit + 1)),
                _ => NO_TEXT,
            };
            let same = regexes.literal(digit.encode_utf8(&mut [0; 4]));
            let same = regexes.sequence(&[same, larger]);
            larger = regexes.any_of(&[same, higher]);
        }
        let longer = regexes.known(&format!("[1-9][0-9]{{{},}}{FRACTION}", self.whole.len()));
        regexes.any_of(&[larger, longer])
    }
}

#[derive(Clone)]
struct Bound {
    value: Decimal,
    is_exclusive: bool,
    /// The side of the value on which the allowed numbers lie.
    side: Ordering,
}

impl Bound {
    fn tighter(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|a, b| match b.value.compare(&a.value) {
            Ordering::Equal => {
                if b.is_exclusive {
                    b
                } else {
                    a
                }
            }
            order => {
                if order == a.side {
                    b
                } else {
                    a
                }
            }
        })
    }

    /// Tightens a nonzero exclusive bound to the next double inside it, because a decimal between
    /// the two could parse as the bound itself.
    fn as_a_double(&self) -> Option<Self> {
        let size: f64 = self
            .value
            .digits()
            .parse()
            .ok()
            .filter(|_| self.is_exclusive && !self.value.is_zero())?;
        let bound = if self.value.is_negative { -size } else { size };
        let inside = if self.side == Ordering::Less { bound.next_down() } else { bound.next_up() };
        inside.is_finite().then(|| Self {
            value: Decimal::of(&inside.to_string()),
            is_exclusive: false,
            side: self.side,
        })
    }

    /// Matches every number within the bound that is written without an exponent.
    fn spellings(&self, regexes: &mut Regexes) -> Regex {
        let sizes = regexes.known(&format!("{WHOLE}{FRACTION}"));
        let (same, larger) =
            (self.value.same_magnitude(regexes), self.value.larger_magnitudes(regexes));
        let not_smaller = regexes.any_of(&[same, larger]);
        // An upper bound is the mirror image of a lower one. `ahead` holds the allowed magnitudes
        // with the sign that the bound opens towards, and `behind` those with the other sign.
        let is_mirrored = self.side == Ordering::Less;
        let lies_ahead = self.value.is_negative == is_mirrored || self.value.is_zero();
        let (ahead, behind) = match (lies_ahead, self.is_exclusive) {
            (true, true) => (larger, NO_TEXT),
            (true, false) => (not_smaller, if self.value.is_zero() { same } else { NO_TEXT }),
            (false, true) => (sizes, regexes.except(sizes, not_smaller)),
            (false, false) => (sizes, regexes.except(sizes, larger)),
        };
        let (positive, negative) = if is_mirrored { (behind, ahead) } else { (ahead, behind) };
        let minus = regexes.literal("-");
        let negative = regexes.sequence(&[minus, negative]);
        regexes.any_of(&[positive, negative])
    }
}

/// A value of `multipleOf`, which equals `digits / 10^decimals`.
#[derive(Clone, Copy)]
struct Divisor {
    digits: u32,
    decimals: u32,
}

impl Divisor {
    fn spellings(self, regexes: &mut Regexes) -> Regex {
        // The engine wants every decimal written, so each shorter spelling gets its own divisor.
        let mut digits = self.digits;
        let mut spellings = Vec::new();
        for decimals in (0..=self.decimals).rev() {
            spellings.push(match digits {
                0 => regexes.literal("0"),
                _ => regexes.make(&RegexAst::MultipleOf(digits, decimals)),
            });
            digits /=
                [10, 5, 2].into_iter().find(|factor| digits.is_multiple_of(*factor)).unwrap_or(1);
        }
        let multiples = regexes.any_of(&spellings);
        let sign = regexes.known("-?");
        regexes.sequence(&[sign, multiples])
    }
}

#[derive(Clone, Default)]
pub(crate) struct Numbers {
    min: Option<Bound>,
    max: Option<Bound>,
    is_integer: bool,
    divisors: Vec<Divisor>,
}

impl Numbers {
    pub fn only(sets: &Sets<'_>, place: Place) -> Result<Self> {
        let value = Decimal::read(sets, place)?;
        let bound = |side| Some(Bound { value: value.clone(), is_exclusive: false, side });
        Ok(Self { min: bound(Ordering::Greater), max: bound(Ordering::Less), ..Self::default() })
    }

    pub fn read(sets: &Sets<'_>, place: Place, is_integer: bool) -> Result<Self> {
        let member = |keyword| sets.document.member(place, keyword);
        let bound = |inclusive, exclusive, side| -> Result<Option<Bound>> {
            let read = |at: Option<Place>, is_exclusive| {
                let value = at.map(|at| Decimal::read(sets, at)).transpose();
                value.map(|value| value.map(|value| Bound { value, is_exclusive, side }))
            };
            // In draft 4, a flag says whether the one bound is exclusive.
            if let Some(&Json::Bool(flag)) = member(exclusive).map(|at| sets.document.json(at)) {
                return read(member(inclusive), flag);
            }
            Ok(Bound::tighter(read(member(inclusive), false)?, read(member(exclusive), true)?))
        };
        let divisor = |at| {
            let Decimal { whole, fraction, .. } = Decimal::read(sets, at)?;
            let digits = (whole + &fraction).parse().ok().filter(|_| fraction.len() <= 9);
            let digits = digits.ok_or_else(|| sets.expected(at, "a number of at most 9 digits"))?;
            Ok(Divisor { digits, decimals: fraction.len() as u32 })
        };
        let widths = match member("format").and_then(|at| sets.document.json(at).as_str()) {
            Some("int32") => Some([i32::MIN.into(), i32::MAX.into()]),
            Some("int64") => Some([i64::MIN, i64::MAX]),
            _ => None,
        };
        let widest = |end: usize, side| {
            widths.map(|ends| Bound {
                value: Decimal::of(&ends[end].to_string()),
                is_exclusive: false,
                side,
            })
        };
        Ok(Self {
            min: Bound::tighter(
                bound("minimum", "exclusiveMinimum", Ordering::Greater)?,
                widest(0, Ordering::Greater),
            ),
            max: Bound::tighter(
                bound("maximum", "exclusiveMaximum", Ordering::Less)?,
                widest(1, Ordering::Less),
            ),
            is_integer,
            divisors: member("multipleOf").into_iter().map(divisor).collect::<Result<_>>()?,
        })
    }

    fn bounds(&self) -> impl Iterator<Item = &Bound> {
        self.min.iter().chain(&self.max)
    }

    /// The one value that the bounds leave, if they meet.
    fn only_value(&self) -> Option<String> {
        let (min, max) = (&self.min.as_ref()?.value, &self.max.as_ref()?.value);
        let sign = if min.is_negative { "-" } else { "" };
        (min == max).then(|| format!("{sign}{}", min.digits()))
    }

    /// Matches every spelling of these numbers that has no exponent, such as 2, 2.0 and 2.00.
    fn all_spellings(&self, regexes: &mut Regexes) -> Regex {
        let fraction = if self.is_integer { r"(\.0+)?" } else { FRACTION };
        let mut demands = vec![regexes.known(&format!("-?{WHOLE}{fraction}"))];
        demands.extend(self.bounds().map(|bound| bound.spellings(regexes)));
        for divisor in &self.divisors {
            let multiples = divisor.spellings(regexes);
            let padded = [("[^.]*", r"(\.0+)?"), (r".*\..*", "0*")].map(|(form, zeros)| {
                let form = regexes.known(form);
                let parts = [regexes.all_of(&[multiples, form]), regexes.known(zeros)];
                regexes.sequence(&parts)
            });
            demands.push(regexes.any_of(&padded));
        }
        regexes.all_of(&demands)
    }

    /// Matches the spellings that a model may use. The caller intersects this with `all_spellings`,
    /// which checks the value.
    fn style(&self, regexes: &mut Regexes) -> Regex {
        if let Some(only) = self.only_value() {
            return regexes.literal(&only);
        }
        let fraction = if self.is_integer { "" } else { FRACTION };
        let mut style = regexes.known(&format!("-?{WHOLE}{fraction}"));
        let has_minus_zero = match (&self.min, &self.max) {
            (None, None) => true,
            // -0 is valid here, and stored parameters replay only while it stays in the mask.
            (Some(min), Some(_)) if self.is_integer && min.value.is_negative => {
                min.value.whole != "0" && !(min.is_exclusive && min.value.digits() == "1")
            }
            _ => false,
        };
        if !has_minus_zero {
            let minus_zero = regexes.known(r"-0(\.0+)?");
            style = regexes.except(style, minus_zero);
        }
        let multiples = self.divisors.iter().map(|divisor| divisor.spellings(regexes));
        let mut demands: Vec<Regex> = multiples.chain([style]).collect();
        let doubles = self.bounds().filter(|_| !self.is_integer).filter_map(Bound::as_a_double);
        demands.extend(doubles.map(|bound| bound.spellings(regexes)));
        regexes.all_of(&demands)
    }
}

impl<'a> TypedSet<'a> for Numbers {
    fn and(&self, other: &Self, _: &mut Sets<'a>) -> Result<Self> {
        Ok(Self {
            min: Bound::tighter(self.min.clone(), other.min.clone()),
            max: Bound::tighter(self.max.clone(), other.max.clone()),
            is_integer: self.is_integer || other.is_integer,
            divisors: [&self.divisors[..], &other.divisors].concat(),
        })
    }

    fn are_disjoint(&self, other: &Self, sets: &mut Sets<'a>, _: usize) -> Result<bool> {
        let Self { min: Some(min), max: Some(max), is_integer, .. } = self.and(other, sets)? else {
            return Ok(false);
        };
        let is_fraction = is_integer && !min.value.fraction.is_empty();
        Ok(match min.value.compare(&max.value) {
            Ordering::Equal => min.is_exclusive || max.is_exclusive || is_fraction,
            order => order == Ordering::Greater,
        })
    }

    fn is_universal(&self) -> bool {
        self.bounds().next().is_none() && !self.is_integer && self.divisors.is_empty()
    }
}

impl Except<Numbers> {
    /// Returns the number's spelling, if the bounds alone show that the set holds exactly one.
    pub fn only_spelling(&self) -> Option<String> {
        let is_plain = self.excluded.is_empty() && self.base.divisors.is_empty();
        let is_closed = self.base.bounds().all(|bound| !bound.is_exclusive);
        let only = self.base.only_value().filter(|_| is_plain && is_closed);
        only.filter(|only| !(self.base.is_integer && only.contains('.')))
    }

    pub fn spellings(&self, regexes: &mut Regexes) -> Result<Regex> {
        let mut spellings = if self.base.is_universal() && self.excluded.is_empty() {
            regexes.known(&format!(
                "-?({WHOLE}{FRACTION}({EXPONENT})?|[0-9]{FRACTION}{LARGE_EXPONENT})"
            ))
        } else {
            let parts = [self.base.all_spellings(regexes), self.base.style(regexes)];
            regexes.all_of(&parts)
        };
        for excluded in &self.excluded {
            let excluded = excluded.all_spellings(regexes);
            spellings = regexes.except(spellings, excluded);
        }
        let longest = |part: fn(&Decimal) -> usize| {
            self.base.bounds().map(|bound| part(&bound.value)).max().unwrap_or(0)
        };
        let needed = longest(|value| value.whole.len()) + longest(|value| value.fraction.len()) + 1;
        let short =
            regexes.known(&format!("([-+.eE]{{0,2}}[0-9]){{1,{}}}", needed.max(MAX_DIGITS)));
        let spellings = regexes.all_of(&[spellings, short]);
        regexes.check().map(|()| spellings)
    }
}
