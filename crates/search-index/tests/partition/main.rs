//! Random writes and random queries, checked against a scan, in one partition and in three.

mod cases;
mod generate;
mod scan;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use fastrand::Rng;
use generate::{LABEL, PRICE, Record};
use slotwise_search_index::{
    Order, Partition, Plan, PlanOptions, Scorer, Settings, SortValue, Statistics,
};
use slotwise_search_query::query::Query;

const NOW: u64 = 1000;
const MAX_EXPANSIONS: usize = 5;

struct Index(Vec<Partition>);

impl Index {
    fn new(partitions: usize) -> Self {
        let schema = Arc::new(generate::schema());
        Self((0..partitions).map(|_| Partition::new(schema.clone(), Settings::default())).collect())
    }

    fn write(&mut self, key: &[u8], record: Option<&Record>) {
        let index =
            BuildHasherDefault::<DefaultHasher>::default().hash_one(key) as usize % self.0.len();
        match record {
            Some(record) => self.0[index].put(key, &record.document()).unwrap(),
            None => _ = self.0[index].remove(key),
        }
    }

    fn plan(&self, query: &Query, scorer: Scorer) -> Plan {
        let vocabularies =
            Vec::from_iter(self.0.iter().map(|partition| partition.vocabulary().clone()));
        let options = PlanOptions {
            scorer: Some(scorer),
            max_expansions: MAX_EXPANSIONS,
            ..PlanOptions::default()
        };
        Plan::new(query, self.0[0].schema(), options, &vocabularies).unwrap()
    }

    /// The score of every match, by key.
    fn matches(&self, plan: &Plan) -> BTreeMap<&[u8], f64> {
        let mut matches = BTreeMap::new();
        for partition in &self.0 {
            let visited = partition.visit(plan, NOW, &mut || Continue(()), &mut |hit| {
                assert_eq!(matches.insert(partition.key(hit.doc), hit.score), None);
                Continue(())
            });
            visited.unwrap();
        }
        matches
    }
}

fn check(
    records: &BTreeMap<Vec<u8>, Record>,
    whole: &Index,
    parts: &Index,
    queries: usize,
    random: &mut Rng,
) {
    let scan = scan::Scan::new(records, MAX_EXPANSIONS);
    for _ in 0..queries {
        let query = Query { root: generate::node(3, random), nearest: None };
        let (expected, plan) =
            (scan.matches(&query.root, NOW), whole.plan(&query, Scorer::Bm25Std));
        let found = whole.matches(&plan);
        assert!(
            found.keys().eq(expected.keys()),
            "{} and not {} match {query:?}",
            found.len(),
            expected.len()
        );
        assert!(
            found.values().zip(expected.values()).all(|(left, right)| (left - right).abs() < 1e-9),
            "{query:?}"
        );

        let scorers =
            [Scorer::Bm25Std, Scorer::Bm25, Scorer::TfIdf, Scorer::TfIdfDocNorm, Scorer::DisMax];
        let scorer = scorers[random.usize(..scorers.len())];
        let plan = whole.plan(&query, scorer);
        let found = whole.matches(&plan);
        assert!(parts.matches(&parts.plan(&query, scorer)) == found, "{scorer:?} {query:?}");
        check_top(records, &whole.0[0], &plan, found, random);
    }
}

fn check_top(
    records: &BTreeMap<Vec<u8>, Record>,
    partition: &Partition,
    plan: &Plan,
    matches: BTreeMap<&[u8], f64>,
    random: &mut Rng,
) {
    let (is_descending, limit) = (random.bool(), [0, 1, 10, 300][random.usize(..4)]);
    let by = |field| Order::Field { field, is_descending };
    let order = [Order::Score, Order::Score, Order::Key, by(PRICE), by(LABEL)][random.usize(..5)];
    let value = |&(key, score): &(&[u8], f64)| match order {
        Order::Score => Some(SortValue::Number(if is_descending { score } else { -score })),
        Order::Field { field: PRICE, .. } => {
            records[key].prices.first().copied().map(SortValue::Number)
        }
        Order::Field { .. } => {
            records[key].label.as_ref().map(|label| SortValue::Text(label.as_bytes()))
        }
        _ => None,
    };
    let mut expected = Vec::from_iter(matches.into_iter().map(|hit| (value(&hit), hit)));
    expected.sort_by(|left, right| SortValue::compare(left.0, right.0, is_descending));

    let found = partition.search(plan, NOW, order, limit, &mut || Continue(())).unwrap();
    assert_eq!(found.total, expected.len());
    let hits = Vec::from_iter(found.hits.iter().map(|hit| (partition.key(hit.doc), hit.score)));
    assert_eq!(hits, Vec::from_iter(expected.iter().take(limit).map(|(_, hit)| *hit)), "{order:?}");
    let explanations =
        partition.explain(plan, &found.hits[..hits.len().min(3)], &mut || Continue(())).unwrap();
    assert!(explanations.iter().all(|explanation| !explanation.text.is_empty()));
}

fn run(seed: u64, keys: u32, rounds: usize, writes: usize, queries: usize) {
    let mut random = Rng::with_seed(seed);
    let (mut records, mut whole, mut parts) =
        (BTreeMap::<Vec<u8>, Record>::new(), Index::new(1), Index::new(3));
    for round in 0..rounds {
        for _ in 0..writes {
            // Later keys have less in common with the first.
            let prefix = ["shop:products:all:", "shop:products:", "shop:p", ""]
                [random.usize(..=round.min(3))];
            let key = format!("{prefix}{}", random.u32(..keys)).into_bytes();
            let record = match (random.u8(..10), records.remove(&key)) {
                (0, _) | (1..4, Some(_)) => None,
                (4..7, Some(old)) => {
                    Some(Record { title: old.title, body: old.body, ..Record::random(&mut random) })
                }
                _ => Some(Record::random(&mut random)),
            };
            whole.write(&key, record.as_ref());
            parts.write(&key, record.as_ref());
            records.extend(record.map(|record| (key, record)));
        }
        check(&records, &whole, &parts, queries, &mut random);
    }
    records.keys().for_each(|key| parts.write(key, None));
    for partition in &parts.0 {
        let Statistics { documents, records, blocks, offsets, .. } = partition.statistics();
        assert_eq!([documents, records, blocks, offsets], [0; 4]);
    }
}

#[test]
fn a_small_index_under_many_writes() {
    run(1, 40, 30, 60, 40);
}

#[test]
fn an_index_of_several_pages() {
    run(2, 12_000, 2, 6_000, 20);
}
