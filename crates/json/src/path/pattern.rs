//! Regular expressions that pay a search's budget for their work as they do it.
//!
//! A short pattern can take long to compile, or to match, and `regex::Regex` neither says so nor
//! can be stopped. This module drives that crate's parts instead. Text runs through its lazy DFA,
//! where only a transition that is not yet cached costs more than reading the byte. Where the DFA
//! cannot tell, chiefly at `\b` in text that is not ASCII, the NFA is followed state by state.
//!
//! Work is counted, never timed, so that a replica and a replay reach the same verdict.

use std::convert::Infallible;
use std::mem;

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{NFA, State, WhichCaptures};
use regex_syntax::ast::{self, Ast, ClassSetItem};
use regex_syntax::hir::translate::Translator;
use regex_syntax::hir::{Hir, HirKind};
use slotwise_engine::{Error, Outcome};

use super::search::Budget;

const MAX_LEN: usize = 4 << 10;
const MAX_DEPTH: u32 = 32;
const MAX_COMPILED_SIZE: usize = 4 << 20;

// Prices, in steps of a search.
const WORK_OF_COMPILING: usize = 256;
const WORK_PER_PATTERN_BYTE: usize = 8;
const WORK_OF_NAMED_CLASS: usize = 512;
const WORK_OF_TRANSITION: usize = 8;
const FOLDED_CHARS_PER_STEP: usize = 16;
const COMPILED_BYTES_PER_STEP: usize = 8;
const STATES_PER_STEP: usize = 4;

const ALL_CHARS: usize = char::MAX as usize + 1;
/// About as many characters as `\w` has, which is far more than `\d` or `\s` have.
const WORD_CHARS: usize = 150_000;

const NEVER_GIVES_UP: &str = "the DFA may clear its cache any number of times";

pub(super) const TOO_LARGE: Error = Error::new("ERR the regular expression is too large");

pub(super) struct Pattern {
    dfa: DFA,
    cache: Cache,
    /// What one new transition of the DFA may cost.
    transition_work: usize,
    /// For each state of the NFA, the last round that reached it. A round reads one byte.
    reached: Vec<u64>,
    round: u64,
}

impl Pattern {
    /// `None` if `text` is not valid.
    pub(super) fn compile(text: &str, work: &mut Budget) -> Outcome<Option<Self>> {
        if text.len() > MAX_LEN {
            return Err(TOO_LARGE);
        }
        work.spend(WORK_OF_COMPILING + text.len() * WORK_PER_PATTERN_BYTE)?;
        let mut parser = ast::parse::ParserBuilder::new().nest_limit(MAX_DEPTH).build();
        let Ok(ast) = parser.parse(text) else { return Ok(None) };

        let Ok(class_work) = ast::visit(&ast, ClassWork::default());
        work.spend(class_work)?;
        let Ok(hir) = Translator::new().translate(text, &ast) else { return Ok(None) };

        // The size limit bounds this stage, so the stage can be paid for afterwards.
        let config = NFA::config()
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(MAX_COMPILED_SIZE));
        let nfa = NFA::compiler().configure(config).build_from_hir(&hir).map_err(|_| TOO_LARGE)?;
        let width = width(&hir);
        work.spend(width.saturating_add(nfa.memory_usage() / COMPILED_BYTES_PER_STEP))?;

        let reached = vec![0; nfa.states().len()];
        let config = DFA::config().unicode_word_boundary(true).skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa).map_err(|_| TOO_LARGE)?;
        let transition_work = WORK_OF_TRANSITION + width / STATES_PER_STEP;
        Ok(Some(Self { cache: dfa.create_cache(), dfa, transition_work, reached, round: 0 }))
    }

    /// Whether the pattern matches anywhere in `text`. The caller pays for reading `text` once.
    pub(super) fn is_match(&mut self, text: &str, work: &mut Budget) -> Outcome<bool> {
        self.run_dfa(text, work)?.map_or_else(|| self.run_nfa(text, work), Ok)
    }

    /// Whether the pattern matches, or `None` if the DFA cannot tell.
    fn run_dfa(&mut self, text: &str, work: &mut Budget) -> Outcome<Option<bool>> {
        let Self { dfa, cache, .. } = self;
        let mut state = dfa.start_state_forward(cache, &Input::new(text)).expect(NEVER_GIVES_UP);
        if state.is_dead() {
            return Ok(Some(false));
        }
        for (at, byte) in text.bytes().enumerate() {
            let cached = dfa.next_state_untagged(cache, state, byte);
            state = if cached.is_unknown() {
                work.spend(self.transition_work)?;
                dfa.next_state(cache, state, byte).expect(NEVER_GIVES_UP)
            } else {
                cached
            };
            if state.is_tagged() {
                // A match shows one byte late, and an empty one inside a character does not count.
                let is_match = state.is_match() && text.is_char_boundary(at);
                return Ok((is_match || state.is_dead()).then_some(is_match));
            }
        }
        // The transition at the end of the text is cached too, so it costs at most as much again as
        // reaching the state did.
        Ok(Some(dfa.next_eoi_state(cache, state).expect(NEVER_GIVES_UP).is_match()))
    }

    fn run_nfa(&mut self, text: &str, work: &mut Budget) -> Outcome<bool> {
        let (nfa, bytes) = (self.dfa.get_nfa(), text.as_bytes());
        let (mut live, mut after, mut unpaid) = (Vec::new(), Vec::new(), 0);
        for at in 0..=bytes.len() {
            self.round += 1;
            live.extend(text.is_char_boundary(at).then(|| nfa.start_anchored()));
            while let Some(id) = live.pop() {
                unpaid += 1;
                if unpaid == STATES_PER_STEP {
                    unpaid = 0;
                    work.spend(1)?;
                }
                if mem::replace(&mut self.reached[id.as_usize()], self.round) == self.round {
                    continue;
                }
                match nfa.state(id) {
                    State::ByteRange { trans } => {
                        after.extend(trans.matches(bytes, at).then_some(trans.next));
                    }
                    State::Sparse(ranges) => after.extend(ranges.matches(bytes, at)),
                    State::Dense(table) => after.extend(table.matches(bytes, at)),
                    &State::Look { look, next } => {
                        live.extend(nfa.look_matcher().matches(look, bytes, at).then_some(next));
                    }
                    State::Union { alternates } => live.extend_from_slice(alternates),
                    &State::BinaryUnion { alt1, alt2 } => live.extend([alt1, alt2]),
                    &State::Capture { next, .. } => live.push(next),
                    State::Fail => {}
                    State::Match { .. } => return Ok(true),
                }
            }
            mem::swap(&mut live, &mut after);
        }
        Ok(false)
    }
}

/// How many states of the NFA can be live at once. A class may have hundreds of states, but only
/// one of those is live.
fn width(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(group) => width(&group.sub),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(width).fold(1, usize::saturating_add)
        }
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1) as usize;
            let choices = repetition.max.map_or(1, |max| max - repetition.min) as usize;
            width(&repetition.sub).saturating_mul(copies).saturating_add(choices)
        }
    }
}

/// Prices a pattern's classes before they are built. To ignore case, each class is gone through
/// character by character, which for `(?i)\p{Any}` takes milliseconds and leaves no trace in the
/// NFA's size.
#[derive(Default)]
struct ClassWork {
    total: usize,
    /// Whether any flag so far has made the pattern ignore case.
    ignores_case: bool,
    /// At most how many characters the ranges and named classes of the current class have.
    chars: usize,
}

impl ClassWork {
    fn include(&mut self, chars: usize) {
        self.chars = ALL_CHARS.min(self.chars + chars);
    }

    fn named(&mut self, chars: usize) {
        self.total += WORK_OF_NAMED_CLASS;
        self.include(chars);
    }

    fn fold(&mut self) {
        if self.ignores_case {
            self.total += self.chars / FOLDED_CHARS_PER_STEP;
        }
    }

    fn property(&mut self) {
        self.named(ALL_CHARS);
        self.fold();
    }
}

impl ast::Visitor for ClassWork {
    type Output = usize;
    type Err = Infallible;

    fn finish(self) -> Result<usize, Infallible> {
        Ok(self.total)
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), Infallible> {
        let flags = match ast {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        let case_flag = flags.and_then(|flags| flags.flag_state(ast::Flag::CaseInsensitive));
        self.ignores_case |= case_flag == Some(true);
        self.chars = 0;
        Ok(())
    }

    fn visit_post(&mut self, ast: &Ast) -> Result<(), Infallible> {
        match ast {
            Ast::ClassPerl(_) => self.total += WORK_OF_NAMED_CLASS,
            Ast::ClassUnicode(_) => self.property(),
            Ast::ClassBracketed(_) => self.fold(),
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_post(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        match item {
            ClassSetItem::Range(range) => {
                self.include(range.end.c as usize - range.start.c as usize);
            }
            ClassSetItem::Ascii(class) if class.negated => self.include(ALL_CHARS),
            ClassSetItem::Perl(class) if class.negated => self.named(ALL_CHARS),
            ClassSetItem::Perl(_) => self.named(WORD_CHARS),
            ClassSetItem::Unicode(_) => self.property(),
            ClassSetItem::Bracketed(class) => {
                self.fold();
                if class.negated {
                    self.include(ALL_CHARS);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Each side is folded by itself.
    fn visit_class_set_binary_op_post(
        &mut self,
        _: &ast::ClassSetBinaryOp,
    ) -> Result<(), Infallible> {
        self.fold();
        self.fold();
        Ok(())
    }
}
