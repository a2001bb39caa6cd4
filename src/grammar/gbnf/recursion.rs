//! Rewrites a rule's left and right recursion as repeats, without changing its language.
//!
//! An Earley parser keeps an item for each level of right recursion, and for each way to split a
//! text under recursion on both sides. A repeat needs neither.

use super::parse::Expr;

#[derive(Clone, Copy)]
enum End {
    Left,
    Right,
}

/// An expression, as the texts that have the rule at one end and those that do not.
#[derive(Default)]
struct Split {
    /// The alternatives that have the rule at that end, with the rule removed.
    beside: Option<Expr>,
    others: Option<Expr>,
}

const EMPTY: Expr = Expr::Sequence(Vec::new());

fn any_of(mut options: Vec<Expr>) -> Option<Expr> {
    if options.len() < 2 { options.pop() } else { Some(Expr::Choice(options)) }
}

fn split(expr: &Expr, rule: usize, end: End) -> Split {
    let found = match expr {
        Expr::Rule(other) if *other == rule => Split { beside: Some(EMPTY), others: None },
        Expr::Choice(options) => {
            let mut beside = Vec::new();
            let mut others = Vec::new();
            for option in options.iter().map(|option| split(option, rule, end)) {
                beside.extend(option.beside);
                others.extend(option.others);
            }
            Split { beside: any_of(beside), others: any_of(others) }
        }
        Expr::Repeat { item, min: 0, max: Some(1) } => {
            let Split { beside, others } = split(item, rule, end);
            Split { beside, others: any_of(others.into_iter().chain([EMPTY]).collect()) }
        }
        Expr::Sequence(items) if !items.is_empty() => {
            let at = if matches!(end, End::Left) { 0 } else { items.len() - 1 };
            let with = |outermost| {
                let (before, after) = (&items[..at], &items[at + 1..]);
                let parts = before.iter().cloned().chain([outermost]).chain(after.iter().cloned());
                let is_empty = |part: &Expr| matches!(part, Expr::Sequence(all) if all.is_empty());
                Expr::Sequence(parts.filter(|part| !is_empty(part)).collect())
            };
            let Split { beside, others } = split(&items[at], rule, end);
            Split { beside: beside.map(with), others: others.map(with) }
        }
        _ => Split::default(),
    };
    if found.beside.is_some() { found } else { Split { beside: None, others: Some(expr.clone()) } }
}

fn many(item: Option<Expr>) -> Expr {
    item.map_or(EMPTY, |item| Expr::Repeat { item: Box::new(item), min: 0, max: None })
}

/// Rewrites `A ::= A between A | before A | A after | core` as `unit (between unit)*`, where a unit
/// is `before* core after*`.
pub(super) fn as_repeats(body: Expr, rule: usize) -> Expr {
    let from_left = |part: Option<Expr>| part.map(|part| split(&part, rule, End::Left));
    let Split { beside: recurs, others } = split(&body, rule, End::Right);
    let Split { beside: between, others: before } = from_left(recurs).unwrap_or_default();
    let Split { beside: after, others: core } = from_left(others).unwrap_or_default();
    let Some(core) = core.filter(|_| between.is_some() || before.is_some() || after.is_some())
    else {
        return body;
    };
    let unit = match (before, after) {
        (None, None) => core,
        (before, after) => Expr::Sequence(vec![many(before), core, many(after)]),
    };
    match between {
        None => unit,
        Some(Expr::Sequence(nothing)) if nothing.is_empty() => {
            Expr::Repeat { item: Box::new(unit), min: 1, max: None }
        }
        Some(between) => {
            let more = many(Some(Expr::Sequence(vec![between, unit.clone()])));
            Expr::Sequence(vec![unit, more])
        }
    }
}
