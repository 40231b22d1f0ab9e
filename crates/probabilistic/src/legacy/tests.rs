use crate::tests::{play_on, with_legacy_values};

#[test]
fn a_merge_takes_its_sources_form_and_refuses_counts_of_both() {
    play_on(
        with_legacy_values(&["CMS.INITBYDIM old 100 3", "CMS.INCRBY old x 5"]),
        "CMS.INITBYDIM sum 100 3 => +OK
        COPY sum new => :1
        CMS.MERGE sum 2 sum old WEIGHTS 1 2 => +OK
        CMS.INCRBY sum x 1 => *1 :11
        CMS.INCRBY new y 7 => *1 :7
        CMS.MERGE sum 2 old new => -CMS: a sketch of Slotwise 0.1.0 has other hashes, and cannot be added to a later one
        CMS.QUERY sum x y => *2 :11 :0
        CMS.MERGE sum 2 old new WEIGHTS 0 1 => +OK
        CMS.QUERY sum x y => *2 :0 :7",
    );
}

#[test]
fn an_increment_that_would_overflow_changes_nothing() {
    play_on(
        with_legacy_values(&["CMS.INITBYDIM k 100 3", "CMS.INCRBY k a 5"]),
        "CMS.INCRBY k a 4294967295 a 4294967290 => *2 -CMS: INCRBY overflow :4294967295",
    );
}

#[test]
fn filters_keep_their_sizes_and_limits() {
    let mut engine = play_on(
        with_legacy_values(&["BF.MADD b x y", "CF.ADD c x", "CF.RESERVE tiny 2 BUCKETSIZE 1"]),
        "BF.INFO b => *10 +Capacity :100 +Size :232 +Number of filters :1 +Number of items inserted :2 +Expansion rate :2
        BF.DEBUG b => *2 $6 size:2 $79 bytes:160 bits:1280 hashes:8 hashwidth:128 capacity:100 size:2 ratio:0.00390625
        CF.COMPACT c => +OK
        3 CF.INFO c => %8 +Size :1112 +Number of buckets :512 +Number of filters :1 +Number of items inserted :1 +Number of items deleted :0 +Bucket size :2 +Expansion rate :1 +Max iterations :20",
    );
    (0..2 * 33).for_each(|_| assert_eq!(engine.run("CF.ADD tiny a"), ":1"));
    assert_eq!(engine.run("CF.ADD tiny a"), "-Maximum expansions reached");
}
