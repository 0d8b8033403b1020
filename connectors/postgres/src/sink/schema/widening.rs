//! Whether a column's type holds all the values of another, and which type would.

/// The most digits that a `numeric` may be declared with.
const MOST_DIGITS: i32 = 1000;

pub(super) enum Fit {
    /// The column can stay as it is.
    Holds,
    /// It needs this type, which also holds what it has.
    Widens(String),
    /// The two are of different kinds, such as `uuid` and `text`.
    Differs,
}

/// A type as the server spells it, such as `timestamp(3) with time zone[]`, taken apart.
struct Spelling {
    /// Without a schema, which a server shows or not by its search path.
    base: String,
    modifiers: Vec<i32>,
    brackets: &'static str,
}

impl Spelling {
    fn of(kind: &str) -> Self {
        let (kind, brackets) = kind.strip_suffix("[]").map_or((kind, ""), |item| (item, "[]"));
        let (before, rest) = kind.split_once('(').unwrap_or((kind, ")"));
        let (modifiers, after) = rest.split_once(')').unwrap_or_default();
        let base = format!("{}{after}", before.rsplit('.').next().unwrap_or_default());
        Self {
            base,
            modifiers: modifiers.split(',').filter_map(|number| number.trim().parse().ok()).collect(),
            brackets,
        }
    }

    /// The digits that an exact number has before and after its point.
    fn digits(&self) -> Option<(i32, i32)> {
        match (self.base.as_str(), &self.modifiers[..]) {
            ("smallint", _) => Some((5, 0)),
            ("integer", _) => Some((10, 0)),
            ("bigint", _) => Some((19, 0)),
            ("numeric", [precision, scale]) => Some((precision - scale, *scale)),
            ("numeric", _) => Some((2 * MOST_DIGITS, MOST_DIGITS)),
            _ => None,
        }
    }

    fn is_integer(&self) -> bool {
        self.digits().is_some() && self.base != "numeric"
    }

    fn is_float(&self) -> bool {
        ["real", "double precision"].contains(&self.base.as_str())
    }

    fn is_text(&self) -> bool {
        ["text", "character varying", "character"].contains(&self.base.as_str())
    }
}

/// How a column of the type `present` takes values of the type `wanted`. Unless that `is_declared` by a source, it says
/// nothing of lengths: plain text may well fit a `varchar(5)`.
pub(super) fn fit(present: &str, wanted: &str, is_declared: bool) -> Fit {
    let (own, other) = (Spelling::of(present), Spelling::of(wanted));
    let widens_if = |is_wider: bool| if is_wider { Fit::Widens(wanted.to_owned()) } else { Fit::Holds };
    match (own.digits(), other.digits()) {
        _ if own.is_text() && own.modifiers.is_empty() => Fit::Holds,
        _ if own.brackets != other.brackets => Fit::Differs,
        (Some((whole, _)), Some((wanted_whole, _))) if own.is_integer() && other.is_integer() => {
            widens_if(wanted_whole > whole)
        }
        (Some(digits), Some(wanted)) => fit_digits(&own, digits, wanted),
        (Some(_), _) if own.is_integer() && other.is_float() => {
            Fit::Widens(format!("double precision{}", own.brackets))
        }
        (Some(_), _) if other.is_float() => Fit::Holds,
        (_, digits) if own.is_float() && (other.is_float() || digits.is_some()) => {
            widens_if(own.base == "real" && other.base == "double precision")
        }
        _ if !is_declared => Fit::Holds,
        _ if own.base == "bit" && other.base == "bit" => widens_if(own.modifiers != other.modifiers),
        _ if own.base == other.base || own.is_text() && other.is_text() => {
            widens_if(!own.modifiers.is_empty() && (other.modifiers.is_empty() || other.modifiers > own.modifiers))
        }
        _ if own.base == "timestamp with time zone" && other.base == "timestamp without time zone" => Fit::Holds,
        _ => Fit::Differs,
    }
}

fn fit_digits(own: &Spelling, (whole, scale): (i32, i32), (wanted_whole, wanted_scale): (i32, i32)) -> Fit {
    // An integer holds only some of the numbers that have all of its digits.
    if wanted_whole <= whole - i32::from(own.is_integer()) && wanted_scale <= scale {
        return Fit::Holds;
    }
    let (whole, scale, brackets) = (whole.max(wanted_whole), scale.max(wanted_scale), own.brackets);
    Fit::Widens(match whole + scale {
        precision @ ..=MOST_DIGITS => format!("numeric({precision},{scale}){brackets}"),
        _ => format!("numeric{brackets}"),
    })
}
