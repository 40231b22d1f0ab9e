//! The rules of `stream-dead-letter`.

use slotwise_resp::parse_integer;

use super::syntax::Syntax;

/// Every command that may redeliver tries each rule on each of its keys.
const MAX_RULES: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeadLetterRule {
    pub pattern: String,
    pub max_deliveries: u64,
    pub suffix: String,
}

/// Triples of a pattern, a number of deliveries and a suffix.
pub(super) struct Rules;

impl Syntax<Vec<DeadLetterRule>> for Rules {
    fn is_list(&self) -> bool {
        true
    }

    fn parse(&self, text: &str, value: &mut Vec<DeadLetterRule>) -> Result<(), String> {
        let words: Vec<_> = text.split_ascii_whitespace().collect();
        let (triples, []) = words.as_chunks() else {
            return Err(
                "a rule is three words: a pattern, the most deliveries, and a suffix".into()
            );
        };
        if triples.len() > MAX_RULES {
            return Err(format!("there can be at most {MAX_RULES} rules"));
        }
        let rule = |&[pattern, deliveries, suffix]: &[&str; 3]| {
            let max_deliveries =
                parse_integer(deliveries.as_bytes()).filter(|&max| max > 0)? as u64;
            Some(DeadLetterRule { pattern: pattern.into(), max_deliveries, suffix: suffix.into() })
        };
        let rules: Option<_> = triples.iter().map(rule).collect();
        *value = rules.ok_or("the most deliveries must be a positive integer")?;
        Ok(())
    }

    fn show(&self, value: &Vec<DeadLetterRule>) -> String {
        let rules =
            value.iter().map(|it| format!("{} {} {}", it.pattern, it.max_deliveries, it.suffix));
        rules.collect::<Vec<_>>().join(" ")
    }
}
