//! Writes the TypeScript types, the JSON Schema and the reference tables from the declarations,
//! and checks that the committed ones are current. `LOGITWISE_UPDATE=1 cargo test` rewrites them.

mod shape;

use serde_json::{Value, json};

use crate::error::Code;
use crate::json::Json;
use crate::limits;
use crate::params::Dialect;
use crate::params::choices::Named;
use crate::params::fields::{CONTROLS, Field, Role, Settings};
use crate::params::range::Range;
use crate::params::read::keys;
use shape::{Type, shape};

fn quoted(names: impl IntoIterator<Item = &'static str>, separator: &str) -> String {
    names.into_iter().map(|name| format!("\"{name}\"")).collect::<Vec<_>>().join(separator)
}

fn defaults() -> Settings {
    crate::params::read::pending::PendingParams::of_dialect(Dialect::Default).unwrap().settings
}

fn plain(json: &Json) -> Value {
    serde_json::from_str(&json.to_string()).unwrap()
}

fn typescript(of: &Type, is_input: bool) -> String {
    let inner = |of| typescript(of, is_input);
    let readonly = if is_input { "readonly " } else { "" };
    match of {
        Type::Token | Type::Integer64 if is_input => "number | bigint".into(),
        Type::Number | Type::Whole | Type::Token | Type::Integer64 => "number".into(),
        Type::Boolean => "boolean".into(),
        Type::False => "false".into(),
        Type::Text => "string".into(),
        Type::Object => "object".into(),
        Type::Any => "unknown".into(),
        Type::Names(names) => quoted(names.iter().copied(), " | "),
        Type::List(item) if is_input && matches!(**item, Type::Token) => {
            "ArrayLike<number | bigint>".into()
        }
        Type::List(item) => {
            format!("{}Array<{}>", if is_input { "Readonly" } else { "" }, inner(item))
        }
        Type::Pair(first, second) => format!("{readonly}[{}, {}]", inner(first), inner(second)),
        Type::Map(value) => format!("Record<string, {}>", inner(value)),
        Type::Either(options) => options.iter().map(inner).collect::<Vec<_>>().join(" | "),
    }
}

fn schema(of: &Type, range: Range) -> Value {
    let inner = |of| schema(of, range);
    match of {
        Type::Number | Type::Whole => {
            let mut schema =
                json!({ "type": if matches!(of, Type::Whole) { "integer" } else { "number" } });
            if range.min > f64::MIN {
                let min = range.off.map_or(range.min, f64::from);
                schema[if range.excludes_min { "exclusiveMinimum" } else { "minimum" }] =
                    plain(&Json::number(min));
            }
            if range.max < f64::MAX {
                schema[if range.excludes_max { "exclusiveMaximum" } else { "maximum" }] =
                    plain(&Json::number(range.max));
            }
            schema
        }
        Type::Boolean => json!({ "type": "boolean" }),
        Type::False => json!({ "const": false }),
        Type::Text => json!({ "type": "string" }),
        Type::Token => json!({ "minimum": 0, "type": "integer" }),
        Type::Integer64 => json!({ "type": "integer" }),
        Type::Object => json!({ "type": "object" }),
        Type::Any => json!({}),
        Type::Names(names) => json!({ "enum": names }),
        Type::List(item) => json!({ "items": inner(item), "type": "array" }),
        Type::Pair(a, b) => {
            json!({ "maxItems": 2, "minItems": 2, "prefixItems": [inner(a), inner(b)], "type": "array" })
        }
        Type::Map(value) => json!({ "additionalProperties": inner(value), "type": "object" }),
        Type::Either(options) => json!({ "anyOf": options.iter().map(inner).collect::<Vec<_>>() }),
    }
}

/// Describes a type in words, for the reference page.
fn words(of: &Type, range: Range) -> String {
    let inner = |of| words(of, range);
    match of {
        Type::Number | Type::Whole => {
            let kind = if matches!(of, Type::Whole) { "whole number" } else { "number" };
            if range.min == f64::MIN { kind.into() } else { format!("{kind} {range}") }
        }
        Type::Boolean => "boolean".into(),
        Type::False => "`false`".into(),
        Type::Text => "text".into(),
        Type::Token => "id".into(),
        Type::Integer64 => "64-bit integer".into(),
        Type::Object => "object".into(),
        Type::Any => "any JSON".into(),
        Type::Names(names) => {
            names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
        }
        Type::List(item) => format!("list of {}", inner(item)),
        Type::Pair(first, second) => format!("[{}, {}]", inner(first), inner(second)),
        Type::Map(value) => format!("object of {}", inner(value)),
        Type::Either(options) => options.iter().map(inner).collect::<Vec<_>>().join(" or "),
    }
}

fn types_file() -> String {
    let neutral = Settings::default();
    let mut out = String::from(
        "// Generated from src/params/fields.rs by `LOGITWISE_UPDATE=1 cargo test`.\n\n",
    );
    out += &format!(
        "export type Dialect = {};\n\n",
        quoted(Dialect::NAMES.iter().map(|entry| entry.1), " | ")
    );
    out += &format!(
        "export type CoreErrorCode = {};\n\n",
        quoted(Code::ALL.iter().map(|code| code.as_str()), " | ")
    );
    out += "/** A request, in its usual spelling. Aliases, other letter case and other engines' keys are read too. */\n";
    out += "export interface SamplingParams {\n  dialect?: Dialect | null | undefined;\n";
    for &field in Field::ALL {
        let input = typescript(&shape(field).input, true);
        let absent = if input == "unknown" { "" } else { " | null | undefined" };
        out += &format!("  /** {} */\n  {}?: {input}{absent};\n", field.help(), field.name());
    }
    out += "}\n\n/** A valid request in its one canonical form, which is safe to store. */\n";
    out += "export interface CanonicalParams {\n  dialect: \"canonical\";\n";
    for &field in Field::ALL.iter().filter(|field| field.declaration().role != Role::Shorthand) {
        let canonical = typescript(&shape(field).canonical, false);
        let null = if neutral.json(field) == Json::Null && canonical != "unknown" {
            " | null"
        } else {
            ""
        };
        out += &format!("  {}: {canonical}{null};\n", field.name());
    }
    out + "}\n" + &constants()
}

/// The lists and limits that the TypeScript facade checks before it calls into wasm.
fn constants() -> String {
    let options = quoted(crate::params::read::keys::SESSION_OPTIONS, ", ");
    let mut out = format!(
        "\n/** @internal The options that a session refuses among its settings. */\nexport const SESSION_OPTIONS = [{options}];\n"
    );
    out += "\n/** @internal The limits of src/limits.rs. */\nexport const LIMITS = {\n";
    for (name, limit) in [
        ("vocabulary", limits::VOCABULARY),
        ("history", limits::HISTORY),
        ("parameterBytes", limits::PARAMETER_BYTES),
        ("nesting", limits::NESTING),
        ("tokenizerBytes", limits::TOKENIZER_BYTES),
        ("sequences", limits::SEQUENCES),
    ] {
        out += &format!("  {name}: {limit},\n");
    }
    out + "};\n"
}

fn schema_file() -> String {
    let neutral = defaults();
    let mut properties = serde_json::Map::new();
    properties.insert(
        "dialect".into(),
        json!({
            "enum": Dialect::NAMES.iter().map(|entry| entry.1).collect::<Vec<_>>(),
            "title": "Dialect",
            "description": "Whose orders, scopes, defaults and ranges the request is read with.",
            "x-group": "Other engines' shorthands",
            "x-order": Field::ALL.len(),
        }),
    );
    for &field in Field::ALL {
        let options =
            [schema(&shape(field).input, field.declaration().range), json!({ "type": "null" })];
        let aliases = field.declaration().aliases;
        let (title, slider) = CONTROLS[field as usize];
        let group =
            Field::GROUPS.iter().rfind(|group| group.0 as usize <= field as usize).unwrap().1;
        let mut property = json!({ "anyOf": options, "x-aliases": aliases, "default": plain(&neutral.json(field)), "description": field.help() });
        (property["title"], property["x-group"]) = (json!(title), json!(group));
        // Keys are sorted in the file, so a form needs this to show the fields in the table's
        // order.
        property["x-order"] = json!(field as usize);
        if let [ends] = slider {
            let [min, max, step] = ends.map(|end| plain(&Json::number(end)));
            property["x-slider"] = json!({ "min": min, "max": max, "step": step });
        }
        properties.insert(field.name().into(), property);
    }
    let mut schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "logitwise parameters",
        "description": "A request in the default dialect and its usual spelling.",
        "type": "object",
        "properties": properties,
    });
    // Another crate's feature decides whether serde_json keeps the order of keys.
    schema.sort_all_objects();
    format!("{schema:#}\n")
}

fn tables() -> String {
    let neutral = defaults();
    let code = |names: &mut dyn Iterator<Item = &str>| {
        names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
    };
    let mut out = String::new();
    for &field in Field::ALL {
        if let Some((_, title)) = Field::GROUPS.iter().find(|section| section.0 == field) {
            out += &format!(
                "\n### {title}\n\n| Field | Default | Takes | Meaning | Also spelled |\n|---|---|---|---|---|\n"
            );
        }
        let default = match neutral.json(field) {
            _ if matches!(field, Field::FilterOrder | Field::PenaltyOrder) => "as listed".into(),
            blank if blank.is_blank() => "none".into(),
            value => format!("`{value}`"),
        };
        let declaration = field.declaration();
        let takes = words(&shape(field).input, declaration.range);
        let aliases = code(&mut declaration.aliases.iter().copied());
        out += &format!(
            "| `{}` | {default} | {takes} | {} | {aliases} |\n",
            field.name(),
            field.help()
        );
    }
    out += "\n### Keys that are not settings\n\n";
    out += &format!("Settings may sit inside {}.\n\n", code(&mut keys::WRAPPERS.split(' ')));
    let missing = code(&mut keys::MISSING.iter().map(|entry| entry.0));
    out += &format!(
        "These belong to other engines, and are an error unless they are off: {missing}.\n\n"
    );
    let prompt = code(&mut keys::PROMPT.iter().flat_map(|entry| entry.0.split(' ')));
    out += &format!(
        "These are parts of the prompt. A sampler passes over them, and `Session` and `generate` refuse them: {prompt}.\n\n"
    );
    out + &format!(
        "These are a model runtime's or a server's, and pass without remark: {}.\n",
        code(&mut keys::ENVELOPE.split(' '))
    )
}

/// Asserts that a file equals what `write` makes of it, or rewrites it under `LOGITWISE_UPDATE`.
fn check(path: &str, write: impl FnOnce(&str) -> String) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    let committed = std::fs::read_to_string(&path).unwrap_or_default();
    let current = write(&committed);
    if std::env::var_os("LOGITWISE_UPDATE").is_some() {
        std::fs::write(&path, current).unwrap();
    } else {
        assert!(
            committed == current,
            "{} is stale: run LOGITWISE_UPDATE=1 cargo test",
            path.display()
        );
    }
}

#[test]
fn generated_files_are_current() {
    const MARK: &str = "<!-- Generated from src/params/fields.rs from here on. -->\n";
    check("src/js/generated.ts", |_| types_file());
    check("docs/params.schema.json", |_| schema_file());
    check("docs/reference/parameters.md", |page| {
        format!("{}{MARK}{}", page.split(MARK).next().unwrap(), tables())
    });
}

#[test]
fn the_schema_and_the_validator_agree() {
    let schema = jsonschema::validator_for(&serde_json::from_str(&schema_file()).unwrap()).unwrap();
    assert!(
        schema
            .is_valid(&serde_json::from_str(&crate::params::Params::default().to_json()).unwrap())
    );
    let numeric = Field::ALL
        .iter()
        .filter(|&&field| matches!(shape(field).input, Type::Number | Type::Whole));
    for field in numeric {
        let [[min, max, _]] = CONTROLS[*field as usize].1 else {
            panic!("{field:?} has no slider")
        };
        assert!(
            [min, max].iter().all(|&end| schema.is_valid(&json!({ field.name(): end }))),
            "{field:?}"
        );
        for value in [-3.0, -2.0, -1.0, 0.0, 0.5, 1.0, 2.0, 2.5, 4096.0, 4097.0] {
            let request = json!({ field.name(): value });
            let is_valid = crate::params::Params::from_json(request.to_string()).is_ok();
            assert_eq!(schema.is_valid(&request), is_valid, "{request}");
        }
    }
}
