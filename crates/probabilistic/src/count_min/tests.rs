use super::*;
use crate::legacy::halvings;
use crate::tests::{items, play, skewed_stream};

#[test]
fn estimates_are_never_low_and_seldom_beyond_the_error() {
    for (seed, error, probability) in [(1, 0.01, 0.5), (2, 0.002, 0.05), (3, 0.001, 0.01)] {
        let (width, depth) = ((2.0 / error) as u64, halvings(probability));
        let (mut sketch, mut counts) =
            (CountMin::new(Hashing::Redis, width, depth).unwrap(), [0; 5000]);
        let names: Vec<_> = items("item", 5000).collect();
        for rank in skewed_stream(seed, 5000, 30_000) {
            sketch.add(&names[rank], 1).unwrap();
            counts[rank] += 1;
        }
        let excess =
            |(name, count): (&Vec<u8>, _)| sketch.estimate(name).checked_sub(count).unwrap();
        let excesses = names.iter().zip(counts).map(excess);
        let beyond = excesses.filter(|&excess| f64::from(excess) > error * 30_000.0).count();
        assert!(beyond as f64 <= probability * 5000.0, "{beyond} are beyond {error}");
    }
}

#[test]
fn items_are_counted() {
    let mut engine = play(
        "CMS.INITBYPROB k 0.001 0.01 => +OK
        CMS.INITBYDIM k 5 5 => -CMS: key already exists
        CMS.INCRBY k a 10 b 42 a 1 => *3 :10 :42 :11
        CMS.INCRBY k a 1 b x => -CMS: Cannot parse number
        CMS.INCRBY k a 1 b -1 => -CMS: Number cannot be negative
        CMS.INCRBY k a 1 b => -ERR wrong number of arguments for 'cms.incrby' command
        CMS.QUERY k a b c => *3 :11 :42 :0
        CMS.INCRBY k a 4294967296 b 0 => *2 -CMS: INCRBY overflow :42
        CMS.QUERY k a => *1 :4294967295
        3 CMS.INFO k => %3 +width :2000 +depth :7 +count :4294967349
        TYPE k => +CMSk-TYPE",
    );
    assert_eq!(engine.take_log()[0], "CMS.INITBYDIM k 2000 7");
}

#[test]
fn a_merge_replaces_the_destination_or_changes_nothing() {
    play(
        "CMS.INITBYDIM a 100 3 => +OK
        COPY a b => :1
        CMS.INITBYDIM wide 101 3 => +OK
        CMS.INCRBY a x 5 => *1 :5
        CMS.INCRBY b x 1 y 2 => *2 :1 :2
        CMS.MERGE a 2 a b WEIGHTS 2 3 => +OK
        CMS.QUERY a x y => *2 :13 :6
        CMS.MERGE a 2 a b weights 1 -3 => +OK
        CMS.MERGE a 2 a b WEIGHTS 1 -1 => -CMS: MERGE overflow
        CMS.MERGE a 1 b WEIGHTS 9223372036854775807 => -CMS: MERGE overflow
        CMS.MERGE a 2 b wide => -CMS: width/depth is not equal
        CMS.MERGE a 2 b missing => -CMS: key does not exist
        CMS.MERGE missing 1 a => -CMS: key does not exist
        CMS.MERGE a 0 b => -CMS: Number of keys must be positive
        CMS.MERGE a 2 b => -CMS: wrong number of keys
        CMS.MERGE a 1 b b => -CMS: wrong number of keys
        CMS.MERGE a 1 b WEIGHTS 1 2 => -CMS: wrong number of keys/weights
        CMS.MERGE a 1 b WEIGHTS x => -CMS: invalid weight value
        CMS.QUERY a x y => *2 :10 :0
        CMS.MERGE a 1 b => +OK
        CMS.INFO a => *6 +width :100 +depth :3 +count :3",
    );
}

#[test]
fn bad_arguments_create_nothing() {
    play(
        "CMS.INITBYDIM k 0 1 => -CMS: invalid width
        CMS.INITBYDIM k 1 x => -CMS: invalid depth
        CMS.INITBYPROB k 1 0.1 => -CMS: invalid overestimation value
        CMS.INITBYPROB k 0.1 0 => -CMS: invalid prob value
        CMS.INCRBY k a 1 => -CMS: key does not exist
        CMS.QUERY k a => -CMS: key does not exist
        DBSIZE => :0",
    );
}
