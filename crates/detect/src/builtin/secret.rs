//! Tokens with a well-known prefix, PEM private keys and JWTs.

use std::ops::Range;

use super::stands_alone;
use crate::form::{Confirm, as_found};

/// In one pattern, a long near miss of one form would be read again for each match of another.
pub(super) const FORMS: [(&str, Confirm); 5] = [
    (TOKEN, as_found),
    (OPENAI, as_found),
    (JWT, as_found),
    (AWS_KEY_ID, confirm_aws),
    (PEM_HEADER, confirm_pem),
];

const TOKEN: &str = r"(?x-u)
    gh[opsru]_[0-9A-Za-z]{36,} | github_pat_\w{60,}                 # GitHub
  | glpat-[\w-]{20,}                                                # GitLab
  | xox[abeprs]-[0-9]{1,20}-[0-9A-Za-z-]{16,}                       # Slack
  | [rs]k_(?:live|test)_[0-9A-Za-z]{20,}                            # Stripe
  | AIzaSy[\w-]{33,}                                                # Google
  | sk-ant-[a-z]{3,5}[0-9]{2}-[\w-]{40,}                            # Anthropic
  | SG\.[\w-]{22}\.[\w-]{43,}                                       # SendGrid
  | npm_[0-9A-Za-z]{36,} | pypi-AgE[\w-]{50,} | hf_[A-Za-z]{34,}    # npm, PyPI, Hugging Face
";
const OPENAI: &str = r"(?-u)sk-[\w-]+T3BlbkFJ[\w-]+";
const JWT: &str = r"(?-u)eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]{16,}";
const AWS_KEY_ID: &str = "A[KS]IA[2-7A-Z]{16}";
const PEM_HEADER: &str = "-----BEGIN [0-9A-Z ]{0,16}PRIVATE KEY(?: BLOCK)?-----";

/// Room for the headers of an encrypted key, before its first line.
const PEM_PREAMBLE_BYTES: usize = 256;
const PEM_LINE_BYTES: usize = 40;

fn confirm_aws(text: &str, candidate: Range<usize>) -> Option<usize> {
    stands_alone(text, &candidate, b"").then_some(candidate.end)
}

/// A header alone is documentation. A key that was cut short reaches to the end of the text.
fn confirm_pem(text: &str, header: Range<usize>) -> Option<usize> {
    let body = text.get(header.end..)?;
    let start = body.as_bytes().get(..PEM_PREAMBLE_BYTES).unwrap_or(body.as_bytes());
    let mut lines = start.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
    lines.find(|line| line.len() >= PEM_LINE_BYTES)?;
    let after = body.split_once("-----END").and_then(|(_, footer)| footer.split_once("-----"));
    Some(text.len() - after.map_or(0, |(_, after)| after.len()))
}
