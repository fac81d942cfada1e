//! A pattern without look-around, as a lazy DFA whose states are paid for as they are built.
//!
//! Linear time alone is no bound: under `^.+@.{1,255}$`, each byte of a crafted string needs a new
//! state, and a few megabytes would take a minute.

use std::sync::Mutex;

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::nfa::thompson::{NFA, WhichCaptures};
use toolgate_json::Node;

const MAX_NFA_BYTES: usize = 10 << 20;

/// Bytes that cost one unit of fuel to pass through known states.
const BYTES_PER_UNIT: usize = 2;
const UNITS_PER_TRANSITION: usize = 32;
/// A state takes about a byte for each NFA state in it, and each of those had to be followed.
const UNITS_PER_STATE_BYTE: usize = 2;

#[derive(Debug)]
pub(super) struct Automaton {
    dfa: DFA,
    cache: Mutex<Option<Cache>>,
}

impl Automaton {
    /// `source` is in the syntax of Rust's `regex`.
    pub fn compile(source: &str) -> Option<Self> {
        let config = NFA::config()
            .nfa_size_limit(Some(MAX_NFA_BYTES))
            .which_captures(WhichCaptures::Implicit);
        let nfa = NFA::compiler().configure(config).build(source).ok()?;
        let config = DFA::config().unicode_word_boundary(true).skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa).ok()?;
        Some(Self { dfa, cache: Mutex::default() })
    }

    /// False, too, once the fuel is spent.
    pub fn matches(&self, value: Node<'_>) -> bool {
        let Some(text) = value.as_str() else { return false };
        value.spend(1 + text.len() / BYTES_PER_UNIT)
            && self.walk(&text, value).unwrap_or_else(|| self.simulate(&text, value))
    }

    /// `None` where the DFA cannot tell: at a word boundary in text that is not ASCII.
    fn walk(&self, text: &str, payer: Node<'_>) -> Option<bool> {
        let mut cache = self.cache.lock().ok()?;
        let cache = cache.get_or_insert_with(|| self.dfa.create_cache());
        let row_bytes = size_of::<u32>() << self.dfa.byte_classes().stride2();
        let mut state = self.dfa.start_state_forward(cache, &Input::new(text)).ok()?;
        for byte in text.bytes() {
            if state.is_tagged() {
                break;
            }
            let known = self.dfa.next_state_untagged(cache, state, byte);
            if !known.is_unknown() {
                state = known;
                continue;
            }
            let before = cache.memory_usage();
            state = self.dfa.next_state(cache, state, byte).ok()?;
            let state_bytes = cache.memory_usage().saturating_sub(before + row_bytes);
            if !payer.spend(UNITS_PER_TRANSITION + UNITS_PER_STATE_BYTE * state_bytes) {
                return Some(false);
            }
        }
        if !state.is_tagged() {
            state = self.dfa.next_eoi_state(cache, state).ok()?;
        }
        (!state.is_quit()).then(|| state.is_match())
    }

    /// Pays for the worst case first.
    fn simulate(&self, text: &str, payer: Node<'_>) -> bool {
        let nfa = self.dfa.get_nfa();
        payer.spend(nfa.states().len().saturating_mul(1 + text.len()))
            && PikeVM::new_from_nfa(nfa.clone())
                .is_ok_and(|machine| machine.is_match(&mut machine.create_cache(), text))
    }
}
