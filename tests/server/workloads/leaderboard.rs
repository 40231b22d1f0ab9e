//! A leaderboard that many clients score on at once.

use std::collections::HashMap;

use slotwise_testing::{Reply, cmd};

use crate::helpers::concurrency::concurrently;
use crate::start;

const PLAYERS: u32 = 500;
const DAYS: [&str; 3] = ["monday", "tuesday", "wednesday"];

#[test]
fn ranks_follow_from_every_clients_points() {
    let server = start(&[]);
    let awards = concurrently(&server, 8, |number, client| {
        let mut random = fastrand::Rng::with_seed(number as u64);
        let award = |_| {
            let day = DAYS[random.usize(..DAYS.len())];
            let player = format!("player:{}", random.u32(..PLAYERS));
            let points = random.i64(1..50);
            let score = client.call(cmd!["ZINCRBY", day, points, player]);
            assert!(score.text().parse::<i64>().unwrap() >= points);
            (player, points)
        };
        (0..500).map(award).collect::<Vec<_>>()
    });

    let mut totals = HashMap::<_, i64>::new();
    for (player, points) in awards.into_iter().flatten() {
        *totals.entry(player).or_default() += points;
    }
    let mut standings: Vec<_> = totals.into_iter().map(|(name, sum)| (sum, name)).collect();
    standings.sort();
    standings.reverse();

    let mut client = server.client();
    let players = client.call(cmd!["ZUNIONSTORE", "week", 3, DAYS[0], DAYS[1], DAYS[2]]);
    assert_eq!(players.integer(), standings.len() as i64);

    let top_ten: Vec<_> = standings[..10]
        .iter()
        .flat_map(|(score, player)| [Reply::bulk(player), Reply::bulk(score.to_string())])
        .collect();
    let page = client.call(cmd!["ZRANGE", "week", 0, 9, "REV", "WITHSCORES"]);
    assert_eq!(page.items(), top_ten);

    for (rank, (score, player)) in (0..).zip(&standings) {
        let place = client.call(cmd!["ZREVRANK", "week", player, "WITHSCORE"]);
        assert_eq!(place.items(), [Reply::Integer(rank), Reply::bulk(score.to_string())]);
    }
}
