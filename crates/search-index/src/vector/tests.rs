use std::collections::BTreeMap;
use std::ops::ControlFlow;

use fastrand::Rng;
use half::{bf16, f16};
use slotwise_search_query::query::{Nearest, Target};
use slotwise_search_query::schema::{Algorithm, Element, Metric};

use super::*;
use crate::Stopped;

const HNSW: Algorithm =
    Algorithm::Hnsw { m: 8, ef_construction: 48, ef_runtime: 10, epsilon: 0.01 };
const METRICS: [Metric; 3] = [Metric::L2, Metric::InnerProduct, Metric::Cosine];

fn index(algorithm: Algorithm, element: Element, metric: Metric, dimension: usize) -> VectorIndex {
    VectorIndex::new(&VectorOptions {
        algorithm,
        element,
        dimension,
        metric,
        is_multi_valued: true,
    })
}

fn blob(element: Element, numbers: &[f64]) -> Vec<u8> {
    let bytes = |&number: &f64| match element {
        Element::Float32 => (number as f32).to_le_bytes().to_vec(),
        Element::Float64 => number.to_le_bytes().to_vec(),
        Element::BFloat16 => bf16::from_f64(number).to_le_bytes().to_vec(),
        Element::Float16 => f16::from_f64(number).to_le_bytes().to_vec(),
        Element::Int8 | Element::Uint8 => vec![number as i64 as u8],
    };
    numbers.iter().flat_map(bytes).collect()
}

fn put(index: &mut VectorIndex, doc: DocId, vectors: &[Vec<f64>]) {
    let values = Vec::from_iter(vectors.iter().cloned().map(Raw::Floats));
    index.put(doc, index.parse(&values).unwrap());
}

fn query(vector: Vec<u8>, count: usize, ef_runtime: Option<usize>) -> Nearest {
    let target = Target { field: 0, vector, distance_name: None };
    Nearest { target, count, ef_runtime, is_exhaustive: false }
}

fn nearest(index: &VectorIndex, query: &Nearest, among: Among) -> Vec<Near> {
    index.nearest(query, among, &|a, b| a.cmp(&b), &mut || ControlFlow::Continue(())).unwrap()
}

fn within(index: &VectorIndex, vector: &[u8], radius: f64) -> Vec<Near> {
    index.within(vector, radius, None, &mut || ControlFlow::Continue(())).unwrap()
}

fn distance(metric: Metric, a: &[f64], b: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    match metric {
        Metric::L2 => a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum(),
        Metric::InnerProduct => 1.0 - dot(a, b),
        Metric::Cosine => 1.0 - dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
    }
}

#[test]
fn a_cosine_does_not_depend_on_the_lengths() {
    use Element::*;
    for (element, exponent) in [(Float32, 120), (BFloat16, 120), (Float64, 1000)] {
        let (mut index, long) =
            (index(Algorithm::Flat, element, Metric::Cosine, 2), 2f64.powi(exponent));
        put(&mut index, 0, &[vec![3.0 * long, 4.0 * long]]);
        put(&mut index, 1, &[vec![3.0 / long, 4.0 / long]]);
        let found = nearest(&index, &query(blob(element, &[long, 0.0]), 2, None), Among::All);
        assert!(
            found.len() == 2 && found.iter().all(|it| (it.distance - 0.4).abs() < 1e-6),
            "{found:?}"
        );
    }
}

#[test]
fn every_element_type_and_metric_gives_the_distance_of_its_definition() {
    use Element::*;
    let mut rng = Rng::with_seed(1);
    for element in [Float32, Float64, BFloat16, Float16, Int8, Uint8] {
        for (metric, dimension) in
            METRICS.into_iter().flat_map(|it| [3, 64, 101].map(|size| (it, size)))
        {
            let low = if element == Uint8 { 0 } else { -128 };
            let mut vector =
                || Vec::from_iter((0..dimension).map(|_| f64::from(rng.i32(low..low + 256))));
            let (a, b, mut index) =
                (vector(), vector(), index(Algorithm::Flat, element, metric, dimension));
            put(&mut index, 0, std::slice::from_ref(&a));
            index.put(1, index.parse(&[Raw::Text(blob(element, &a).into())]).unwrap());
            let found = nearest(&index, &query(blob(element, &b), 5, None), Among::All);
            let tolerance = if element == Float64 { 1e-12 } else { 1e-6 };
            assert_eq!((found.len(), found[0].distance), (2, found[1].distance));
            assert!(
                (found[0].distance - distance(metric, &a, &b)).abs() < tolerance,
                "{element:?} {metric:?}"
            );
        }
    }
}

#[test]
fn every_half_precision_float_is_widened_exactly() {
    for bits in 0..=u16::MAX {
        let widened = slotwise_hnsw::kernels::dot_f16(&bits.to_le_bytes(), &f16::ONE.to_le_bytes());
        let expected = f16::from_bits(bits).to_f32();
        assert!(widened == expected || widened.is_nan() && expected.is_nan(), "{bits:x}");
    }
}

#[test]
fn refuses_vectors_that_do_not_fit() {
    let index = index(Algorithm::Flat, Element::Int8, Metric::L2, 2);
    let reason = |value| index.parse(&[value]).err().unwrap().reason;
    assert!(reason(Raw::Text(b"abc".into())).ends_with("blob size 3 (expected size 2)"));
    assert!(reason(Raw::Floats(vec![1.0])).ends_with("Expected 2, got 1"));
    assert!(reason(Raw::Floats(vec![1.0, 128.0])).ends_with("element at index 1"));
    assert!(reason(Raw::Floats(vec![0.5, 1.0])).ends_with("element at index 0"));
}

#[test]
fn zeros_infinities_and_nan_do_no_harm() {
    let (mut rng, numbers) =
        (Rng::with_seed(1), [0.0, 0.0, 1.0, -1.0, 1e38, f64::INFINITY, f64::NAN]);
    for metric in METRICS {
        let mut index = index(HNSW, Element::Float32, metric, 2);
        for _ in 0..500 {
            let vector = [(); 2].map(|()| numbers[rng.usize(..numbers.len())]);
            put(&mut index, rng.u32(..200), &[vector.to_vec()]);
            let found =
                nearest(&index, &query(blob(Element::Float32, &vector), 1, Some(1)), Among::All);
            assert!(!found[0].distance.is_nan());
        }
    }
}

/// Small whole numbers make many ties, and leave nothing to rounding.
#[test]
fn scans_agree_with_a_model_through_updates_of_documents_with_several_vectors() {
    let mut rng = Rng::with_seed(1);
    let vector = |rng: &mut Rng| Vec::from_iter((0..3).map(|_| f64::from(rng.i8(-2..3))));
    for algorithm in [Algorithm::Flat, HNSW] {
        let mut index = index(algorithm, Element::Float32, Metric::L2, 3);
        let mut model = BTreeMap::<DocId, Vec<Vec<f64>>>::new();
        for _ in 0..1500 {
            let doc = rng.u32(..40);
            let vectors = model.entry(doc).or_default();
            vectors.resize_with(rng.usize(..4), || vector(&mut rng));
            if !vectors.is_empty() && rng.bool() {
                vectors[0] = vector(&mut rng);
            }
            put(&mut index, doc, vectors);

            let (target, mut docs) = (vector(&mut rng), Bits::default());
            (0..50).filter(|_| rng.bool()).for_each(|doc| docs.insert(doc));
            let near = |(&doc, vectors): (_, &Vec<Vec<f64>>)| {
                let distances = vectors.iter().map(|it| distance(Metric::L2, it, &target));
                Some(Near { doc, distance: distances.reduce(f64::min)? })
            };
            let mut all = Vec::from_iter(model.iter().filter_map(near));
            let target = blob(Element::Float32, &target);
            assert!(
                within(&index, &target, 5.0).iter().eq(all.iter().filter(|it| it.distance <= 5.0))
            );
            all.sort_by(|a, b| a.distance.total_cmp(&b.distance));
            let query = query(target, rng.usize(..12), None);
            let kept = |keeps: &dyn Fn(DocId) -> bool| {
                Vec::from_iter(all.iter().copied().filter(|it| keeps(it.doc)).take(query.count))
            };
            assert_eq!(nearest(&index, &query, Among::All), kept(&|_| true));
            assert_eq!(
                nearest(&index, &query, Among::Only(&docs)),
                kept(&|doc| docs.contains(doc))
            );
            assert_eq!(
                nearest(&index, &query, Among::Except(&docs)),
                kept(&|doc| !docs.contains(doc))
            );
        }
    }
}

#[test]
fn walks_find_nearly_all_that_scans_find() {
    const DOCS: u32 = 3000;
    let mut rng = Rng::with_seed(1);
    // Lengths differ, which is hardest for the inner product.
    let mut vector = || {
        let length = 0.5 + 4.0 * rng.f64();
        Vec::from_iter((0..12).map(|_| length * (rng.f64() - 0.4)))
    };
    for (metric, per_doc) in [(Metric::L2, 1), (Metric::InnerProduct, 1), (Metric::Cosine, 2)] {
        let [mut graph, mut flat] =
            [HNSW, Algorithm::Flat].map(|it| index(it, Element::Float32, metric, 12));
        let (mut even, mut far) = (Bits::default(), Bits::default());
        for doc in (0..DOCS).chain(0..DOCS / 4) {
            let vectors = Vec::from_iter((0..per_doc).map(|_| vector()));
            put(&mut graph, doc, &vectors);
            put(&mut flat, doc, &vectors);
            even.insert(doc & !1);
            if vectors[0][0] > 0.0 {
                far.insert(doc);
            }
        }
        let (mut wanted, mut found) = ([0; 4], [0; 4]);
        let mut tally = |case: usize, exact: Vec<Near>, walked: Vec<Near>| {
            wanted[case] += exact.len();
            found[case] += exact.iter().filter(|it| walked.contains(it)).count();
        };
        for _ in 0..30 {
            let query = query(blob(Element::Float32, &vector()), 10, Some(20));
            for (case, among) in
                [Among::All, Among::Only(&even), Among::Except(&far)].into_iter().enumerate()
            {
                let walked = nearest(&graph, &query, among);
                assert_eq!(walked.len(), 10);
                tally(case, nearest(&flat, &query, among), walked);
            }
            let (vector, radius) =
                (&query.target.vector, nearest(&flat, &query, Among::All)[9].distance);
            tally(3, within(&flat, vector, radius), within(&graph, vector, radius));
        }
        let recalls = [0, 1, 2, 3].map(|case| found[case] as f64 / wanted[case] as f64);
        assert!(recalls.iter().all(|&it| it > 0.9), "{metric:?}: {recalls:?}");
    }
}

#[test]
fn an_unchanged_vector_stays_where_it_is() {
    let mut index = index(HNSW, Element::Float32, Metric::Cosine, 2);
    put(&mut index, 0, &[vec![1.0, 2.0]]);
    put(&mut index, 1, &[vec![3.0, 4.0]]);
    put(&mut index, 0, &[vec![1.0, 2.0], vec![5.0, 6.0]]);
    assert!(index.ids.get(0).eq([0, 2]));
}

#[test]
fn a_long_scan_can_be_stopped() {
    let mut index = index(Algorithm::Flat, Element::Float32, Metric::L2, 1);
    (0..20_000).for_each(|doc| put(&mut index, doc, &[vec![1.0]]));
    assert_eq!(index.within(&[0; 4], 9.0, None, &mut || ControlFlow::Break(())), Err(Stopped));
}
