//! The settings for syslog and for the kernel's out-of-memory killer.

use slotwise_resp::parse_integer;

use super::syntax::{Choice, Syntax};

/// Each facility's number in syslog's protocol.
pub(super) const FACILITIES: Choice<u8> = Choice(&[
    ("user", 1),
    ("local0", 16),
    ("local1", 17),
    ("local2", 18),
    ("local3", 19),
    ("local4", 20),
    ("local5", 21),
    ("local6", 22),
    ("local7", 23),
]);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OomScoreAdj {
    No,
    /// The values are added to the score that the process had.
    Relative,
    Absolute,
}

pub(super) const OOM_MODES: Choice<OomScoreAdj> = Choice(&[
    ("no", OomScoreAdj::No),
    ("yes", OomScoreAdj::Relative),
    ("relative", OomScoreAdj::Relative),
    ("absolute", OomScoreAdj::Absolute),
]);

pub(super) struct OomScores;

impl Syntax<[i64; 3]> for OomScores {
    fn parse(&self, text: &str, value: &mut [i64; 3]) -> Result<(), String> {
        let score = |word: &str| {
            let score = parse_integer(word.as_bytes()).filter(|it| (-2000..=2000).contains(it));
            score.ok_or("Invalid oom-score-adj-values, elements must be between -2000 and 2000.")
        };
        let [primary, replica, child] = text.split(' ').collect::<Vec<_>>()[..] else {
            return Err("wrong number of arguments".into());
        };
        *value = [score(primary)?, score(replica)?, score(child)?];
        Ok(())
    }

    fn show(&self, [primary, replica, child]: &[i64; 3]) -> String {
        format!("{primary} {replica} {child}")
    }

    fn is_list(&self) -> bool {
        true
    }
}
