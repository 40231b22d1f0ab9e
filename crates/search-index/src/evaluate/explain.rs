//! The steps of a score, in the words of EXPLAINSCORE.

use super::Window;
use super::matcher::{Kind, Matcher, Merit};
use super::score::{Fold, Scores};
use crate::meter::Meter;
use crate::scorer::Family;
use crate::{Explanation, Scorer, Stopped, analysis};

fn explanation(text: String, children: Vec<Explanation>) -> Explanation {
    Explanation { text, children }
}

pub(super) fn explain(
    scores: &mut Scores,
    root: &Matcher,
    window: Window,
    slot: usize,
    meter: &mut Meter,
) -> Result<Explanation, Stopped> {
    let (scorer, document_score) = (scores.formula.scorer, scores.document_score(slot));
    let alone = |text| Ok(explanation(text, Vec::new()));
    let Some(family) = scores.formula.family else {
        return alone(match (scorer, scores.hamming_distance(slot)) {
            (Scorer::DocScore, _) => format!("Document's score is {document_score:.2}"),
            (_, None) => "Payloads provided to scorer vary in length".into(),
            (_, Some(bits)) => {
                let (len, score) = (scores.plan.options.payload.len(), 1.0 / (bits + 1) as f64);
                format!(
                    "String length is {len}. Bit count is {bits}. Result is (1 / count + 1) = {score:.2}"
                )
            }
        });
    };
    let (words, steps) = Explainer { scores, family, window, slot }.node(root, meter)?;
    let (norm, slop) = (scores.norm(slot), scores.slop(root, slot, meter)?);
    let text = match family {
        Family::DisMax => return Ok(steps),
        Family::TfIdf if document_score == 0.0 => return alone("Document score is 0".into()),
        Family::TfIdf if norm == 0 && scorer == Scorer::TfIdf => {
            return alone("Document max frequency is 0".into());
        }
        Family::TfIdf if norm == 0 => return alone("Document length is 0".into()),
        Family::TfIdf => {
            format!(
                "Final TFIDF : words TFIDF {words:.2} * document score {document_score:.2} / norm {norm} / slop {slop}"
            )
        }
        Family::Bm25 => format!(
            "Final BM25 : words BM25 {words:.2} * document score {document_score:.2} / slop {slop}"
        ),
        Family::Bm25Std => {
            format!("Final BM25 : words BM25 {words:.2} * document score {document_score:.2}")
        }
    };
    let whole = explanation(text, vec![steps]);
    if scorer != Scorer::Bm25StdTanh {
        return Ok(whole);
    }
    let (factor, score) = (scores.plan.options.tanh_factor, words * document_score);
    let text =
        format!("Final Normalized BM25 : tanh(stretch factor 1/{factor} * Final BM25 {score:.2})");
    Ok(explanation(text, vec![whole]))
}

struct Explainer<'s, 'a> {
    scores: &'s Scores<'a>,
    family: Family,
    window: Window,
    slot: usize,
}

impl Explainer<'_, '_> {
    /// The score of a node that matched, and its steps.
    fn node(&self, matcher: &Matcher, meter: &mut Meter) -> Result<(f64, Explanation), Stopped> {
        meter.charge(256)?;
        let has_matched = |child: &&Matcher| child.has_matched(self.window, self.slot);
        let weight = matcher.weight;
        let children: Vec<&Matcher> = match &matcher.kind {
            Kind::Term(term) => {
                let frequency = term
                    .posting(self.window.doc(self.slot))
                    .map_or(0, |posting| term.frequency(posting));
                return Ok(self.term(term.text, weight, term.idf, frequency));
            }
            Kind::Filter(_, Merit::Term { name, idf }) => {
                return Ok(self.term(name, weight, *idf, 1));
            }
            Kind::Filter(_, merit) => {
                return Ok(self.other(weight, merit.idf(&self.scores.formula) as u32));
            }
            Kind::Optional(child) if has_matched(&&**child) => vec![child],
            Kind::Optional(_) | Kind::Not(_) => return Ok(self.other(weight, 0)),
            Kind::All(all) => all.children.iter().collect(),
            Kind::Any(any) => any.active().filter(has_matched).collect(),
        };
        let (mut total, mut steps) = (0.0, Vec::new());
        for child in children {
            let (score, step) = self.node(child, meter)?;
            Fold::of(&matcher.kind, &self.scores.formula).add(&mut total, score);
            steps.push(step);
        }
        if weight == 1.0 && steps.len() == 1 {
            return Ok((total, steps.remove(0)));
        }
        let text = match self.family {
            Family::TfIdf => format!("(Weight {weight:.2} * total children TFIDF {total:.2})"),
            Family::Bm25 | Family::Bm25Std => {
                format!("(Weight {weight:.2} * children BM25 {total:.2})")
            }
            Family::DisMax => {
                format!("{:.2} = Weight {weight:.2} * children DISMAX {total:.2}", weight * total)
            }
        };
        Ok((weight * total, explanation(text, steps)))
    }

    fn term(&self, name: &[u8], weight: f64, idf: f64, f: u32) -> (f64, Explanation) {
        let (length, mean) = (self.scores.length(self.slot), self.scores.formula.mean_length);
        let score = weight * idf * self.scores.formula.rate(f, length);
        let text = match self.family {
            Family::TfIdf => {
                format!("(TFIDF {score:.2} = Weight {weight:.2} * TF {f} * IDF {idf:.2})")
            }
            Family::DisMax => format!("DISMAX {score:.2} = Weight {weight:.2} * Frequency {f}"),
            Family::Bm25 => format!(
                "({score:.2} = Weight {weight:.2} * IDF {idf:.2} * F {f} / \
                 (F {f} + k1 1.2 * (1 - b 0.5 + b 0.5 * Average Len {mean:.2})))"
            ),
            Family::Bm25Std => format!(
                "{}: ({score:.2} = Weight {weight:.2} * IDF {idf:.2} * (F {f}.00 * (k1 1.2 + 1)) / \
                 (F {f}.00 + k1 1.2 * (1 - b 0.75 + b 0.75 * Doc Len {length} / Average Doc Len {mean:.2})))",
                analysis::display(name)
            ),
        };
        (score, explanation(text, Vec::new()))
    }

    /// A match that is not by a term. It counts once or not at all.
    fn other(&self, weight: f64, f: u32) -> (f64, Explanation) {
        let mean = self.scores.formula.mean_length;
        let score = weight * self.scores.formula.rate(f, self.scores.length(self.slot));
        let text = match self.family {
            Family::TfIdf => format!("(TFIDF {score:.2} = Weight {weight:.2} * Frequency {f})"),
            Family::DisMax => format!("DISMAX {score:.2} = Weight {weight:.2} * Frequency {f}"),
            Family::Bm25 if f == 0 => "Frequency 0 -> value 0".into(),
            Family::Bm25 => format!(
                "({score:.2} = Weight {weight:.2} * F {f} / \
                 (F {f} + k1 1.2 * (1 - b 0.5 + b 0.5 * Average Len {mean:.2})))"
            ),
            Family::Bm25Std => "Irrelevant token -> score is 0".into(),
        };
        (score, explanation(text, Vec::new()))
    }
}
