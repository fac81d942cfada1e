//! The form that cMCP hashes: what CPython's
//! `json.dumps(v, sort_keys=True, separators=(",", ":"), ensure_ascii=True)` writes after
//! `json.loads`. It is not RFC 8785.

use std::fmt::Write;

use serde_json::{Number, Value};
use sha2::{Digest, Sha256};

use crate::edit::write_list;
use crate::string::{Escape, pieces};
use crate::{Kind, Node};

/// The canonical form of a value as written, integers of any size included.
pub fn canonical(node: Node<'_>) -> String {
    let mut out = String::with_capacity(node.span().len());
    write_node(node, &mut out);
    out
}

/// The canonical form of a value built in memory.
pub fn canonical_value(value: &Value) -> String {
    let mut out = String::new();
    write_value(value, &mut out);
    out
}

/// The SHA-256 digest in lower-case hex, without a prefix.
pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    let digits = Sha256::digest(bytes).into_iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

fn write_node(node: Node<'_>, out: &mut String) {
    match node.kind() {
        Kind::Null | Kind::Bool => out.push_str(node.raw()),
        Kind::Number if node.raw() == "-0" => out.push('0'),
        Kind::Number if node.is_written_as_integer() => out.push_str(node.raw()),
        Kind::Number => write_float(node.raw().parse().unwrap_or_default(), out),
        Kind::String => {
            out.push('"');
            for (plain, escape) in pieces(node.document.between_quotes(node.token)) {
                write_text(plain, out);
                match escape {
                    Some(Escape::Char(decoded)) => write_char(decoded, out),
                    Some(Escape::LoneSurrogate(unit)) => write_code_unit(unit, out),
                    None => {}
                }
            }
            out.push('"');
        }
        Kind::Array => write_list(out, ['[', ']'], node.elements(), write_node),
        Kind::Object => {
            // UTF-8 sorts as its code points do.
            let mut members: Vec<_> = node.members().collect();
            members.sort_unstable_by_key(|member| member.name);
            write_list(out, ['{', '}'], members, |member, out| {
                write_node(member.key, out);
                out.push(':');
                write_node(member.value, out);
            });
        }
    }
}

fn write_value(value: &Value, out: &mut String) {
    match value {
        Value::Number(number) if number.is_f64() => {
            write_float(number.as_f64().unwrap_or_default(), out);
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => drop(write!(out, "{value}")),
        Value::String(text) => write_string(text, out),
        Value::Array(elements) => write_list(out, ['[', ']'], elements, write_value),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(name, _)| *name);
            write_list(out, ['{', '}'], members, |(name, value), out| {
                write_string(name, out);
                out.push(':');
                write_value(value, out);
            });
        }
    }
}

fn write_string(text: &str, out: &mut String) {
    out.push('"');
    write_text(text, out);
    out.push('"');
}

fn write_text(text: &str, out: &mut String) {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\')) {
        out.push_str(text);
    } else {
        text.chars().for_each(|character| write_char(character, out));
    }
}

fn write_char(character: char, out: &mut String) {
    match character {
        '"' => out.push_str("\\\""),
        '\\' => out.push_str("\\\\"),
        '\u{8}' => out.push_str("\\b"),
        '\u{c}' => out.push_str("\\f"),
        '\n' => out.push_str("\\n"),
        '\r' => out.push_str("\\r"),
        '\t' => out.push_str("\\t"),
        ' '..='~' => out.push(character),
        _ => {
            character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| write_code_unit(*unit, out))
        }
    }
}

fn write_code_unit(unit: u16, out: &mut String) {
    let _ = write!(out, "\\u{unit:04x}");
}

/// Python's `repr`: the shortest digits, in fixed notation from 1e-4 up to 1e16.
fn write_float(float: f64, out: &mut String) {
    if float.is_sign_negative() {
        out.push('-');
    }
    // Where two shortest spellings tie, `serde_json` takes the even one as Python does; `core`
    // does not.
    let Some(shortest) = Number::from_f64(float.abs()).map(|number| number.to_string()) else {
        return out.push_str("Infinity");
    };
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((&shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let padded = format!("{whole}{fraction}");
    let leading_zeros = padded.len() - padded.trim_start_matches('0').len();
    let digits = padded.trim_matches('0');
    let exponent = exponent.parse().unwrap_or(0) + whole.len() as i32 - leading_zeros as i32 - 1;
    let Some((first, rest)) = digits.split_at_checked(1) else {
        return out.push_str("0.0");
    };
    let places = exponent.unsigned_abs() as usize;
    let _ = match (exponent, rest.split_at_checked(places)) {
        (-4..0, _) => write!(out, "0.{}{digits}", "0".repeat(places - 1)),
        (0..16, Some((whole, fraction))) if !fraction.is_empty() => {
            write!(out, "{first}{whole}.{fraction}")
        }
        (0..16, _) => write!(out, "{first}{rest:0<places$}.0"),
        _ if rest.is_empty() => write!(out, "{first}e{exponent:+03}"),
        _ => write!(out, "{first}.{rest}e{exponent:+03}"),
    };
}
