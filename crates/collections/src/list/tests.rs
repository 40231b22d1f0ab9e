use fastrand::Rng;

use super::*;

const DEFAULT: BlockLimit = BlockLimit { elements: usize::MAX, bytes: 8192 };
const ENDS: [End; 2] = [End::Front, End::Back];

/// Few distinct values, so that many are equal, and lengths on both sides of each varint's width.
fn element(rng: &mut Rng) -> Vec<u8> {
    let len = match rng.u8(..100) {
        0 => rng.usize(16383..=16384),
        1..10 => rng.usize(127..=128),
        _ => rng.usize(..3),
    };
    vec![[0, 0x80][rng.usize(..2)]; len]
}

fn change(list: &mut List, model: &mut Vec<Vec<u8>>, limit: BlockLimit, rng: &mut Rng) {
    let (end, element, len) = (ENDS[rng.usize(..2)], element(rng), model.len());
    match rng.u8(..40) {
        0..16 => {
            list.push(end, &element, limit);
            model.insert(if end == End::Front { 0 } else { len }, element);
        }
        16..26 => {
            let index = rng.usize(..=len);
            list.insert(index, &element, limit);
            model.insert(index, element);
        }
        26..31 if len > 0 => {
            let index = rng.usize(..len);
            list.replace(index, &element, limit);
            model[index] = element;
        }
        31..35 => {
            let at_most = [0, 1, 3, usize::MAX][rng.usize(..4)];
            let mut equal: Vec<usize> = (0..len).filter(|&at| model[at] == element).collect();
            let going = equal.drain(end.span(at_most, equal.len()));
            assert_eq!(list.remove_equal(&element, end, at_most, limit), going.len());
            going.rev().for_each(|at| _ = model.remove(at));
        }
        _ => {
            let count = if rng.u8(..20) == 0 { rng.usize(..len + 3) } else { rng.usize(..3) };
            list.remove_end(end, count, limit);
            model.drain(end.span(count, len));
        }
    }
}

fn check(list: &List, model: &[Vec<u8>], rng: &mut Rng) {
    assert_eq!(list.len(), model.len());
    assert!(list.iter(End::Front).eq(model));
    let start = rng.usize(..=model.len());
    let indexes = start..rng.usize(start..=model.len());
    let expected = model[indexes.clone()].iter();
    assert!(list.range(indexes.clone(), End::Front).eq(expected.clone()));
    let wanted = element(rng);
    for end in ENDS {
        let mut searched = list.range(indexes.clone(), end);
        let mut plain = list.range(indexes.clone(), end);
        for _ in 0..3 {
            assert_eq!(searched.find_equal(&wanted), plain.position(|other| other == wanted));
        }
    }
    assert!(list.range(indexes, End::Back).eq(expected.rev()));
    if let Form::Chained(chain) = &list.0 {
        let blocks = chain.blocks();
        assert!(blocks.iter().all(|block| block.len() > 0));
        let headers = size_of::<Chain>() + blocks.capacity() * size_of::<Block>();
        assert_eq!(list.heap_size(), headers + blocks.iter().map(Block::heap_size).sum::<usize>());
    }
}

fn limit(rng: &mut Rng) -> BlockLimit {
    BlockLimit {
        elements: [1, 2, 5, 16, usize::MAX][rng.usize(..5)],
        bytes: [20, 300, 8192, 65536][rng.usize(..4)],
    }
}

#[test]
fn behaves_like_a_vector_and_keeps_to_the_limit() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (mut list, mut model, limit) = (List::default(), Vec::new(), limit(&mut rng));
        for _ in 0..300 {
            change(&mut list, &mut model, limit, &mut rng);
            check(&list, &model, &mut rng);
            for block in (0..list.block_count()).map(|at| list.block(at)) {
                assert!(block.len() == 1 || limit.allows(block.len(), block.entries().len()));
            }
        }
        check(&list.clone(), &model, &mut rng);
    }
}

/// Each element after its length, which stops at the most that a byte holds.
fn counted(elements: &[Vec<u8>]) -> Vec<u8> {
    elements.iter().flat_map(|it| [&[it.len().min(255) as u8][..], it].concat()).collect()
}

#[test]
fn short_elements_are_copied_out_as_they_are_read() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (limit, mut list) = (limit(&mut rng), List::default());
        let model: Vec<_> = (0..rng.usize(..60)).map(|_| element(&mut rng)).collect();
        model.iter().for_each(|element| list.push(End::Back, element, limit));
        let len = rng.usize(..=model.len());
        let (mut elements, mut out) = (list.range(0..len, End::Front), Vec::new());
        while let Some(element) = elements.next() {
            out.extend(counted(&[element.to_vec()]));
            elements.append_counted(&mut out, |element| element.len() != 3);
        }
        assert_eq!(out, counted(&model[..len]), "seed {seed}");
    }
}

#[test]
fn a_builder_gives_what_pushes_do() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (limit, mut pushed) = (limit(&mut rng), List::default());
        let mut builder = ListBuilder::new(rng.usize(..50), limit);
        let model: Vec<_> = (0..rng.usize(..40)).map(|_| element(&mut rng)).collect();
        let mut rest = &model[..];
        while let Some(next) = rest.split_off_first() {
            builder.push(next);
            let (input, at_most) = (counted(rest), rng.usize(..=rest.len()));
            let mut unread = &input[..];
            let taken = builder.take_counted(&mut unread, at_most);
            rest = &rest[taken..];
            assert!(taken <= at_most && unread == counted(rest), "seed {seed}");
        }
        model.iter().for_each(|element| pushed.push(End::Back, element, limit));
        let built = builder.finish();
        check(&built, &model, &mut rng);
        let shape = |list: &List| (list.is_packed(), list.block_count());
        assert_eq!(shape(&built), shape(&pushed), "seed {seed}");
    }
}

#[test]
fn the_limit_may_change_at_any_time() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let (mut list, mut model) = (List::default(), Vec::new());
        for _ in 0..300 {
            change(&mut list, &mut model, limit(&mut rng), &mut rng);
            check(&list, &model, &mut rng);
        }
    }
}

#[test]
fn is_packed_up_to_the_limit_and_again_from_half_of_it() {
    let limit = BlockLimit { elements: 8, ..DEFAULT };
    let mut list = List::default();
    for len in 1..=9 {
        list.push(End::Back, b"x", limit);
        assert_eq!(list.is_packed(), len <= 8);
    }
    for len in (0..9).rev() {
        list.remove_end(End::Back, 1, limit);
        assert_eq!(list.is_packed(), len <= 4);
    }
    list.push(End::Front, &[0; 9000], limit);
    assert!(!list.is_packed());
}

#[test]
fn memory_follows_the_contents() {
    for end in ENDS {
        let mut list = List::default();
        for index in 0..50_000 {
            list.push(end, if index % 100 == 0 { b"keep it!" } else { b"drop it!" }, DEFAULT);
        }
        assert!(list.heap_size() < 50_000 * 10 * 105 / 100, "{}", list.heap_size());
        list.remove_equal(b"drop it!", end, usize::MAX, DEFAULT);
        assert_eq!((list.len(), list.block_count()), (500, 1));
        assert!(list.heap_size() < 500 * 10 * 2, "{}", list.heap_size());
    }
}

#[test]
fn insertions_in_the_middle_keep_blocks_well_filled() {
    let limit = BlockLimit { elements: 16, ..DEFAULT };
    let (mut list, mut rng) = (List::default(), Rng::with_seed(1));
    for len in 0..3200 {
        list.insert(rng.usize(..=len), b"x", limit);
    }
    assert!(list.block_count() <= 2 * 3200 / 16, "{}", list.block_count());
}

#[test]
fn work_at_the_ends_seldom_moves_a_block() {
    let (mut list, mut moves) = (List::default(), 0);
    let middle = |list: &List, index: usize| {
        list.range(index..index + 1, End::Front).next().unwrap().as_ptr()
    };
    list.push(End::Back, b"middle", DEFAULT);
    for round in 0..400 {
        let before = middle(&list, round);
        ENDS.into_iter().for_each(|end| list.push(end, b"element", DEFAULT));
        moves += usize::from(middle(&list, round + 1) != before);
    }
    assert!(list.is_packed() && moves < 40, "{moves}");
}
