//! The patterns of the formats that are enforced. Each follows the grammar in its RFC.

const HEX: &str = "[0-9a-fA-F]";
const OCTET: &str = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
const ALPHANUMERIC: &str = "[a-zA-Z0-9]";
const HOUR_AND_MINUTE: &str = "([01][0-9]|2[0-3]):[0-5][0-9]";
const DATE: &str =
    "[0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|[12][0-9])|(0[13-9]|1[0-2])-30|(0[13578]|1[02])-31)";

/// For each of `params::schema_keywords::ENFORCED_FORMATS`.
pub(super) fn pattern(format: &str) -> Option<String> {
    let time = format!(r"{HOUR_AND_MINUTE}:([0-5][0-9]|60)(\.[0-9]+)?([zZ]|[+-]{HOUR_AND_MINUTE})");
    let ipv4 = format!(r"{OCTET}(\.{OCTET}){{3}}");
    let domain = |label_inside: &str| {
        let label = format!("{ALPHANUMERIC}([a-zA-Z0-9-]{label_inside}{ALPHANUMERIC})?");
        format!(r"{label}(\.{label})*")
    };
    let pattern = match format {
        "date" => DATE.to_owned(),
        "time" => time,
        "date-time" => format!("{DATE}[tT]{time}"),
        "duration" => {
            let clock = format!("T{}", units(['H', 'M', 'S']));
            format!("P({}({clock})?|{clock}|[0-9]+W)", units(['Y', 'M', 'D']))
        }
        "email" => {
            let atom = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
            format!(r"{atom}(\.{atom})*@({}|\[{ipv4}\])", domain("*"))
        }
        "hostname" => domain("{0,61}"),
        "ipv4" => ipv4,
        "ipv6" => ipv6(),
        "uuid" => format!("{HEX}{{8}}(-{HEX}{{4}}){{3}}-{HEX}{{12}}"),
        "uri" => uri(),
        _ => return None,
    };
    Some(format!("^({pattern})$"))
}

/// Counts of neighbouring units, from the largest down.
fn units([large, middle, small]: [char; 3]) -> String {
    let from_middle = format!("[0-9]+{middle}([0-9]+{small})?");
    format!("([0-9]+{large}({from_middle})?|{from_middle}|[0-9]+{small})")
}

/// Eight groups, or at most seven around a `::`.
fn ipv6() -> String {
    let group = format!("{HEX}{{1,4}}");
    let groups = |min: usize, max: usize| match (min, max) {
        (_, 0) => String::new(),
        (0, _) => format!("({group}(:{group}){{0,{}}})?", max - 1),
        _ => format!("{group}(:{group}){{{},{}}}", min - 1, max - 1),
    };
    let short =
        (0..8).map(|before| format!("{}::{}", groups(before, before), groups(0, 7 - before)));
    short.chain([groups(8, 8)]).collect::<Vec<_>>().join("|")
}

fn uri() -> String {
    const PLAIN: &str = r"a-zA-Z0-9._~!$&'()*+,;=\-";
    let character = |more: &str| format!("([{PLAIN}{more}]|%{HEX}{HEX})");
    let host = format!(r"(\[({}|v{HEX}+\.[{PLAIN}:]+)\]|{}*)", ipv6(), character(""));
    let authority = format!("({}*@)?{host}(:[0-9]*)?", character(":"));
    let (in_segment, in_query) = (character(":@"), character(":@/?"));
    let segments = format!("(/{in_segment}*)*");
    let path = format!("(//{authority}{segments}|/?({in_segment}+{segments})?)");
    format!(r"[a-zA-Z][a-zA-Z0-9+.\-]*:{path}(\?{in_query}*)?(#{in_query}*)?")
}

#[test]
fn every_format_that_passes_without_a_warning_has_a_pattern() {
    for format in crate::params::schema_keywords::ENFORCED_FORMATS {
        assert!(super::pattern::Pattern::new(&pattern(format).unwrap()).is_ok(), "{format}");
    }
}
