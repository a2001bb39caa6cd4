//! Regular expressions for the values of `format` that are enforced.
//!
//! Each follows the grammar in its RFC, less whatever Ajv, zod or pydantic would then refuse.

const HEX: &str = "[0-9a-fA-F]";
const OCTET: &str = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
const ALPHANUMERIC: &str = "[a-zA-Z0-9]";
const HOUR_AND_MINUTE: &str = "([01][0-9]|2[0-3]):[0-5][0-9]";
/// A number in a duration. More digits could overflow Python's `timedelta`.
const AMOUNT: &str = "[0-9]{1,6}";
/// A label of a domain name. Two hyphens in a row could make it Punycode that does not decode.
const LABEL: &str = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
const PORT: &str =
    "([0-9]{1,4}|[0-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])";
/// The characters that a URI may have anywhere.
const PLAIN: &str = r"a-zA-Z0-9._~!$&'()*+,;=\-";
const JSON_POINTER: &str = "(/([^~/]|~[01])*)*";
/// The maximum length of a host name, in characters.
pub(crate) const LONGEST_HOSTNAME: u32 = 253;

/// Returns the anchored pattern of a format in `json::schema::STRING_FORMATS`.
pub(crate) fn pattern(format: &str) -> Option<String> {
    // Python has no leap seconds.
    let time = format!(r"{HOUR_AND_MINUTE}:[0-5][0-9](\.[0-9]+)?([zZ]|[+-]{HOUR_AND_MINUTE})");
    let uuid = |version, variant| {
        format!("{HEX}{{8}}-{HEX}{{4}}-{version}{HEX}{{3}}-{variant}{HEX}{{3}}-{HEX}{{12}}")
    };
    let pattern = match format {
        "date" => date(),
        "time" => time,
        "date-time" => format!("{}[tT]{time}", date()),
        "duration" => {
            let clock = format!("T{}", units(['H', 'M', 'S']));
            format!("P({}({clock})?|{clock}|{AMOUNT}W)", units(['Y', 'M', 'D']))
        }
        "email" | "idn-email" => {
            let atom = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
            format!(r"{atom}(\.{atom})*@({LABEL}\.)+[a-zA-Z]{{2,}}")
        }
        "hostname" | "idn-hostname" => {
            let label = format!("{ALPHANUMERIC}([a-zA-Z0-9-]{{0,61}}{ALPHANUMERIC})?");
            format!(r"{label}(\.{label})*")
        }
        "ipv4" => ipv4(),
        "ipv6" => ipv6(),
        "uuid" => uuid(HEX, HEX),
        "uuid4" => uuid("4", "[89abAB]"),
        "uri" | "iri" => format!("({}|{}){}", web_address(), other_address(), query_and_fragment()),
        "url" => format!("{}{}", web_address(), query_and_fragment()),
        "uri-reference" | "iri-reference" => {
            let relative = format!("(/|{}+/?)?({}+/?)*", character("@"), character("@"));
            format!("({}|{}|{relative}){}", web_address(), other_address(), query_and_fragment())
        }
        "uri-template" => {
            let variable = r"[a-zA-Z0-9_]+(:[1-9][0-9]{0,3}|\*)?";
            format!(
                r"([a-zA-Z0-9._~!$&()*+,;=:@/?#\-]|%{HEX}{HEX}|\{{[+#./;?&]?{variable}(,{variable})*\}})*"
            )
        }
        "json-pointer" => JSON_POINTER.to_owned(),
        "relative-json-pointer" => format!("(0|[1-9][0-9]*)(#|{JSON_POINTER})"),
        "regex" => regex(),
        "byte" => "([a-zA-Z0-9+/]{4})*([a-zA-Z0-9+/]{2}==|[a-zA-Z0-9+/]{3}=)?".to_owned(),
        _ => return None,
    };
    Some(format!("^({pattern})$"))
}

/// Matches a date from the year 1 on, with 29 February only in leap years.
fn date() -> String {
    const YEAR: &str = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])";
    const DAY: &str =
        "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
    const MULTIPLE_OF_FOUR: &str = "(0[48]|[2468][048]|[13579][26])";
    format!("({YEAR}-{DAY}|([0-9]{{2}}{MULTIPLE_OF_FOUR}|{MULTIPLE_OF_FOUR}00)-02-29)")
}

fn ipv4() -> String {
    format!(r"{OCTET}(\.{OCTET}){{3}}")
}

/// Matches amounts of consecutive duration units, from the largest down, such as `1H30M`.
fn units([large, middle, small]: [char; 3]) -> String {
    let from_middle = format!("{AMOUNT}{middle}({AMOUNT}{small})?");
    format!("({AMOUNT}{large}({from_middle})?|{from_middle}|{AMOUNT}{small})")
}

/// Matches eight groups, or at most seven around a `::`.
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

/// Matches one character of a URI: a plain one, one of `more`, or a percent escape.
fn character(more: &str) -> String {
    format!("([{PLAIN}{more}]|%{HEX}{HEX})")
}

/// A browser reads a host whose last label begins with a digit as an IPv4 address.
fn authority_and_path() -> String {
    let name = format!(r"({LABEL}\.)*[a-zA-Z][a-zA-Z0-9]*(-[a-zA-Z0-9]+)*");
    let host = format!(r"({name}|{}|\[({})\])", ipv4(), ipv6());
    format!("//({}+@)?{host}(:{PORT})?(/{}*)*", character(":"), character(":@"))
}

/// Under these schemes, a browser's parser insists on a host.
fn web_address() -> String {
    format!("(?i-u:https?|wss?|ftp):{}", authority_and_path())
}

fn other_address() -> String {
    let scheme = r"(?!(?i-u:https?|wss?|ftp|file):)[a-zA-Z][a-zA-Z0-9+.\-]*";
    let path = format!("{}+(/{}*)*", character(":@"), character(":@"));
    format!("{scheme}:({}|/?{path})|file:///({path})?", authority_and_path())
}

fn query_and_fragment() -> String {
    format!(r"(\?{0}*)?(#{0}*)?", character(":@/?"))
}

/// Matches valid patterns whose groups nest at most two deep, since no regular language holds every
/// valid pattern.
fn regex() -> String {
    const ESCAPE: &str = r"\\[dDwWsSnrt.*+?()\[\]{}|^$\\/]";
    let class = format!(r"\[\^?([^\[\]\\^-]|a-z|A-Z|0-9|a-f|A-F|1-9|{ESCAPE})+-?\]");
    let simple = format!(r"[^*+?()\[\]{{}}|^$\\]|{ESCAPE}|{class}");
    let sequence = |atom: &str| {
        format!(r"(({atom})(([*+?]|\{{([0-9]{{1,3}},?|[01],[1-9][0-9]{{0,2}})\}})\??)?|[|^$])*")
    };
    (0..2).fold(sequence(&simple), |inner, _| sequence(&format!(r"{simple}|\((\?:)?{inner}\)")))
}

#[test]
fn every_format_that_passes_without_a_warning_has_a_pattern() {
    for format in crate::json::schema::STRING_FORMATS.split(' ') {
        assert!(super::pattern::Pattern::new(&pattern(format).unwrap()).is_ok(), "{format}");
    }
}
