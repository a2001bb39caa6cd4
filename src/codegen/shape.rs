//! The JSON type of each setting, for the generated types, schema and reference page.

use std::any::TypeId;

use crate::params::choices::{
    ClosedObjects, EarlyStopping, LogprobsMode, Named, Order, Penalty, Scope, StopScope, Whitespace,
};
use crate::params::documents::{AnyJson, Document, ResponseFormat};
use crate::params::lists::{
    Allowed, Bias, Breakers, Choices, Sequence, SequenceBias, Sequences, Stops, TokenSet, Words,
};
use crate::params::loops::RepetitionDetection;
use crate::params::phrases::{Boosts, Prediction};
use crate::params::samplers::{Samplers, links};
use crate::params::setting::{Logprobs, Seed, Token};
use crate::params::template::{Effort, TemplateArguments};
use crate::params::tools::{ToolChoice, ToolFormat, Tools};
use crate::params::{Field, Filter};
use Type::{Any, Boolean, Either, Integer64, Map, Names, Number, Object, Text, Whole};

#[derive(Clone)]
pub(crate) enum Type {
    /// A number within the field's range.
    Number,
    /// A whole number within the field's range.
    Whole,
    Boolean,
    False,
    Text,
    Token,
    /// A number, or in JavaScript a bigint.
    Integer64,
    Object,
    Any,
    Names(Vec<&'static str>),
    List(Box<Type>),
    Pair(Box<Type>, Box<Type>),
    Map(Box<Type>),
    Either(Vec<Type>),
}

/// What a field takes, and what it is in canonical parameters unless it is null.
pub(crate) struct Shape {
    pub input: Type,
    pub canonical: Type,
}

fn list(item: Type) -> Type {
    Type::List(item.into())
}

fn one_or_list(item: Type) -> Type {
    Type::Either(vec![item.clone(), list(item)])
}

fn names<N: Named>() -> Type {
    Type::Names(N::NAMES.iter().map(|entry| entry.1).collect())
}

fn bias() -> Type {
    Type::Either(vec![Type::Number, Type::False])
}

fn pairs(key: Type) -> Type {
    list(Type::Pair(key.into(), bias().into()))
}

/// Each row lists Rust types, then their canonical shape, then the shape of their input if it
/// differs.
macro_rules! shapes {
    ($($($type:ty),+ => $canonical:expr $(, from $input:expr)?;)+) => {
        pub(super) fn shape(field: Field) -> Shape {
            $(if [$(TypeId::of::<$type>()),+].contains(&field.type_id()) {
                let input = vec![$($input,)? $canonical].swap_remove(0);
                return Shape { input, canonical: $canonical };
            })+
            panic!("the type of {} needs a row in src/codegen/shape.rs", field.name())
        }
    };
}

shapes! {
    f64 => Number;
    i64, Option<i64> => Whole;
    bool, Option<bool> => Boolean;
    Option<String> => Text;
    Token => Type::Token;
    Seed => Text, from Either(vec![Integer64, Text]);
    Logprobs => Whole, from Either(vec![Whole, Boolean]);
    Scope => names::<Scope>();
    StopScope => names::<StopScope>();
    Option<RepetitionDetection> => Object;
    Whitespace => names::<Whitespace>();
    LogprobsMode => names::<LogprobsMode>();
    EarlyStopping => Either(vec![Boolean, Names(vec!["never"])]), from Either(vec![Boolean, Names(vec!["never"]), Number]);
    TokenSet, Allowed, Sequence => list(Type::Token), from one_or_list(Type::Token);
    Sequences => list(list(Type::Token));
    Bias => Map(bias().into()), from Either(vec![Map(bias().into()), pairs(Either(vec![Type::Token, Text]))]);
    SequenceBias => pairs(list(Type::Token));
    Stops, Breakers, Choices, Words => list(Text), from one_or_list(Text);
    Boosts => Map(Number.into());
    Prediction => Text, from Either(vec![Text, Object]);
    Document => Either(vec![Object, Text]);
    AnyJson => Any;
    ClosedObjects => names::<ClosedObjects>();
    TemplateArguments => Object, from Either(vec![Object, Text]);
    Effort => Either(vec![Boolean, Text]);
    ToolFormat => Names(crate::reply::formats::FORMATS.map(|format| format.name).into());
    Tools => Either(vec![list(Object), Text]), from Any;
    ToolChoice => Either(vec![Names(vec!["auto", "none", "required"]), Object]), from Any;
    ResponseFormat => Either(vec![Object, Text]);
    Samplers => Either(vec![list(Names(links().flat_map(|link| link.2).copied().collect())), Text]);
    Order<Filter> => list(names::<Filter>());
    Order<Penalty> => list(names::<Penalty>());
}
