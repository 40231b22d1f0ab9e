use super::syntax::Syntax;

/// Numbers from 0 to 100, with a space between each two.
pub(super) struct Percentiles;

impl Syntax<Vec<f64>> for Percentiles {
    fn is_list(&self) -> bool {
        true
    }

    fn parse(&self, text: &str, value: &mut Vec<f64>) -> Result<(), String> {
        let parse = |word: &str| match word.parse() {
            Ok(percentile @ 0.0..=100.0) => Ok(percentile),
            Ok(_) => {
                Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
            }
            Err(_) => Err("Invalid latency-tracking-info-percentiles parameters"),
        };
        let words = text.split(' ').filter(|_| !text.is_empty());
        *value = words.map(parse).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn show(&self, value: &Vec<f64>) -> String {
        let words: Vec<_> = value.iter().map(f64::to_string).collect();
        words.join(" ")
    }
}
