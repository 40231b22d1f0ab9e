//! `client-output-buffer-limit`.

use super::syntax::{Syntax, parse_bytes};

/// When a client with too many unsent bytes is cut off. Zero means never.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard: u64,
    pub soft: u64,
    /// For how long the soft limit may be exceeded.
    pub soft_seconds: u64,
}

const CLASSES: [&str; 3] = ["normal", "slave", "pubsub"];

pub(super) const DEFAULT_LIMITS: [OutputLimit; 3] = [
    OutputLimit { hard: 0, soft: 0, soft_seconds: 0 },
    OutputLimit { hard: 256 << 20, soft: 64 << 20, soft_seconds: 60 },
    OutputLimit { hard: 32 << 20, soft: 8 << 20, soft_seconds: 60 },
];

pub(super) struct LimitsByClass;

impl Syntax<[OutputLimit; 3]> for LimitsByClass {
    fn is_list(&self) -> bool {
        true
    }

    fn parse(&self, text: &str, limits: &mut [OutputLimit; 3]) -> Result<(), String> {
        let words: Vec<_> = text.split_whitespace().collect();
        let (groups @ [_, ..], []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        for [class, hard, soft, seconds] in groups {
            let class = if class.eq_ignore_ascii_case("replica") { "slave" } else { class };
            let class = CLASSES.iter().position(|known| known.eq_ignore_ascii_case(class));
            let class =
                class.ok_or("Invalid client class specified in buffer limit configuration.")?;
            let (Some(hard), Some(soft), Ok(soft_seconds)) =
                (parse_bytes(hard), parse_bytes(soft), seconds.parse())
            else {
                return Err(
                    "Error in hard, soft or soft_seconds setting in buffer limit configuration."
                        .into(),
                );
            };
            limits[class] = OutputLimit { hard, soft, soft_seconds };
        }
        Ok(())
    }

    fn show(&self, limits: &[OutputLimit; 3]) -> String {
        let groups = CLASSES.iter().zip(limits);
        let groups = groups.map(|(class, limit)| {
            format!("{class} {} {} {}", limit.hard, limit.soft, limit.soft_seconds)
        });
        groups.collect::<Vec<_>>().join(" ")
    }
}
