//! One bus, with frames made by hand. Whole clusters are in tests/simulation.

use std::net::{IpAddr, Ipv4Addr};

use slotwise_slots::SlotSet;

use crate::frame::{Address, Beat, Body, Extension, Frame, Gossip, Header, Marks, Reader};
use crate::*;

const NOW: Millis = 1_800_000_000_000;
const IP: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const SECRET: Secret = [b'5'; 40];
const VALKEY: &[u8] = include_bytes!("../../../../tests/fixtures/cluster/valkey-9.1.frames");

fn id(letter: char) -> NodeId {
    NodeId::parse(&[letter as u8; 40]).unwrap()
}

/// `a` and `b` are primaries, with replicas `c` and `d`. `b` has failed, and `e` follows it too.
fn bus_of(me: char) -> Bus {
    let nodes = [
        ('a', "master -".to_owned(), "1 connected 0-99"),
        ('b', "master,fail -".to_owned(), "2 connected 100-199"),
        ('c', format!("slave {}", id('a')), "1 connected"),
        ('d', format!("slave {}", id('b')), "2 connected"),
        ('e', format!("slave {}", id('b')), "2 connected"),
    ];
    let line = |(name, role, rest)| {
        let myself = if name == me { "myself," } else { "" };
        format!("{} {IP}:1@{} {myself}{role} 0 0 {rest}\n", id(name), name as u8)
    };
    let file = NodesFile::parse(&nodes.map(line).concat()).unwrap();
    let mut bus = Bus::new(NOW, Config::default(), file, 1, SECRET);
    bus.take_actions();
    bus
}

/// What a node would say of itself if it agreed with the bus, or a stranger if it is not known.
fn header(bus: &Bus, name: char) -> Header {
    let node = bus.node(id(name).as_bytes());
    let head = node.map(|node| bus.head_of(node));
    Header {
        sender: id(name),
        primary: node.and_then(|node| node.primary),
        current_epoch: bus.current_epoch,
        config_epoch: head.map_or(0, |head| head.config_epoch),
        slots: head.map_or(SlotSet::EMPTY, |head| head.slots.clone()),
        offset: 0,
        address: Address { ip: String::new(), ports: [1, 0], bus_port: name as u16 },
        flags: Flags::MYSELF,
        is_down: false,
        marks: Marks::EXTENSIONS,
    }
}

fn heartbeat(beat: Beat) -> Body {
    Body::Heartbeat { beat, gossip: Vec::new(), extensions: Vec::new() }
}

/// The bus's actions after a frame on a new link.
fn tell(bus: &mut Bus, header: &Header, body: &Body) -> Vec<Action> {
    let link = bus.accepted(NOW, IP, IP).unwrap();
    bus.received(NOW, link, &header.encode(body).unwrap());
    bus.take_actions()
}

fn sent(actions: &[Action]) -> Vec<Frame> {
    let decode = |action: &Action| match action {
        Action::Send { frame, .. } => {
            Reader::default().read(&mut &frame[..], 99, |_| true).unwrap()
        }
        _ => None,
    };
    actions.iter().filter_map(decode).collect()
}

#[test]
fn operations_are_refused_in_the_words_of_redis() {
    let (mut primary, mut replica) = (bus_of('a'), bus_of('c'));
    let [a, b, c] = ['a', 'b', 'c'].map(|name| [name as u8; 40]);
    let slots = |slots: &[usize]| slots.iter().copied().collect();
    let give = |name, has_keys| SetSlot::Node { name, has_keys };
    #[rustfmt::skip]
    let cases = [
        (primary.meet(NOW, b"localhost", 1, None), "Invalid node address specified: localhost:1"),
        (primary.meet(NOW, b"127.0.0.1", 60000, None), "Invalid node address specified: 127.0.0.1:60000"),
        (primary.meet(NOW, b"127.0.0.1", 1, Some(0)), "Invalid node address specified: 127.0.0.1:1"),
        (primary.forget(NOW, b"x\r\ny"), "Unknown node x  y"),
        (primary.forget(NOW, &a), "I tried hard but I can't forget myself..."),
        (replica.forget(NOW, &a), "Can't forget my master!"),
        (primary.reset(NOW, false, true), "CLUSTER RESET can't be called with master nodes containing keys"),
        (primary.add_slots(NOW, &slots(&[150, 200])), "Slot 150 is already busy"),
        (replica.add_slots(NOW, &slots(&[200])), "Please use ADDSLOTS only with masters."),
        (primary.delete_slots(NOW, &slots(&[1, 200])), "Slot 200 is already unassigned"),
        (primary.flush_slots(NOW, true), "DB must be empty to perform CLUSTER FLUSHSLOTS."),
        (replica.set_slot(NOW, 1, SetSlot::Stable), "Please use SETSLOT only with masters."),
        (primary.set_slot(NOW, 100, SetSlot::Migrating(&b)), "I'm not the owner of hash slot 100"),
        (primary.set_slot(NOW, 1, SetSlot::Importing(&b)), "I'm already the owner of hash slot 1"),
        (primary.set_slot(NOW, 1, SetSlot::Migrating(b"x")), "I don't know about node x"),
        (primary.set_slot(NOW, 1, SetSlot::Migrating(&c)), "Target node is not a master"),
        (primary.set_slot(NOW, 1, give(b"x", false)), "Unknown node x"),
        (primary.set_slot(NOW, 1, give(&b, true)),
            "Can't assign hashslot 1 to a different node while I still hold keys for this hash slot."),
        (primary.replicate(NOW, &a, false), "Can't replicate myself"),
        (primary.replicate(NOW, &c, false), "I can only replicate a master, not a replica."),
        (primary.replicate(NOW, &b, false), "To set a master the node must be empty and without assigned slots."),
        (primary.failover(NOW, Failover::Force), "You should send CLUSTER FAILOVER to a replica"),
        (primary.set_config_epoch(NOW, -1), "Invalid config epoch specified: -1"),
        (primary.set_config_epoch(NOW, 5),
            "The user can assign a config epoch only when the node does not know any other node."),
    ];
    for (outcome, text) in cases {
        assert_eq!(outcome, Err(Refusal(format!("ERR {text}"))));
    }
    assert_eq!([primary.take_actions(), replica.take_actions()], [[], []]);
    assert_eq!([primary.bump_epoch(NOW), primary.bump_epoch(NOW)], [(true, 3), (false, 3)]);
}

#[test]
fn a_primary_claims_stored_slots_that_have_no_owner_and_spares_those_being_imported() {
    let mut bus = bus_of('a');
    bus.set_slot(NOW, 101, SetSlot::Importing(id('b').as_bytes())).unwrap();
    let strays = bus.claim_stored(NOW, &[1, 100, 101, 200].into_iter().collect());
    assert!(strays.iter().eq([100]));
    assert!(bus.slot_map().served.ranges().eq([0..=99, 200..=200]));
}

#[test]
fn a_vote_is_given_only_when_every_rule_allows_it() {
    let votes = |bus: &mut Bus, name, epoch, change: fn(&mut Header)| {
        let mut request = Header { current_epoch: epoch, ..header(bus, name) };
        change(&mut request);
        let actions = tell(bus, &request, &Body::VoteRequest);
        let has_voted = sent(&actions).iter().any(|frame| frame.body == Body::Vote);
        assert!(!has_voted || matches!(actions[0], Action::Save { sync: true, .. }));
        has_voted
    };
    let force = |request: &mut Header| request.marks |= Marks::FORCED;
    let bus = &mut bus_of('a');
    assert!(!votes(&mut bus_of('a'), 'c', 4, |_| ()), "its primary is well");
    assert!(!votes(bus, 'd', 4, |request| request.config_epoch = 1), "its claim is stale");
    assert!(!votes(bus, 'd', 3, |_| ()), "the epoch is over");
    assert!(!votes(bus, 'z', 4, |request| request.primary = Some(id('b'))), "it is a stranger");
    assert!(!votes(&mut bus_of('c'), 'd', 4, |_| ()), "a replica has no vote");
    assert!(votes(bus, 'd', 4, |_| ()));
    assert!(!votes(bus, 'e', 5, |_| ()), "its sibling has just had one");
    assert!(votes(bus, 'c', 5, force));

    let restarted = &mut Bus::new(NOW, Config::default(), Some(bus.nodes_file()), 2, SECRET);
    assert!(!votes(restarted, 'e', 5, force), "it has voted in this epoch");
    assert!(votes(restarted, 'c', 6, force));
    assert!(!votes(restarted, 'e', 7, force), "its own replica may have taken over its vote");
}

#[test]
fn a_frame_from_before_a_promotion_does_not_undo_it() {
    let mut bus = bus_of('e');
    let before = header(&bus, 'd');
    let after = Header { primary: None, current_epoch: 3, config_epoch: 3, ..before.clone() };
    tell(&mut bus, &after, &heartbeat(Beat::Pong));
    assert_eq!(
        tell(&mut bus, &before, &heartbeat(Beat::Pong)).len(),
        1,
        "only the old link closes"
    );
    assert_eq!((bus.owner(100).unwrap().id, bus.myself().primary), (id('d'), Some(id('d'))));
}

#[test]
fn a_replaced_primary_names_its_successor_to_its_replicas_while_it_is_still_a_primary() {
    let mut bus = bus_of('b');
    let sibling = header(&bus, 'e');
    tell(&mut bus, &sibling, &heartbeat(Beat::Pong));
    let winner = Header { primary: None, current_epoch: 3, config_epoch: 3, ..header(&bus, 'd') };
    let Frame { header, body } = sent(&tell(&mut bus, &winner, &heartbeat(Beat::Pong))).remove(0);
    assert_eq!((header.primary, header.config_epoch), (None, 2));
    assert_eq!(body, Body::Update { owner: id('d'), config_epoch: 3, slots: winner.slots.into() });
    assert_eq!(bus.myself().primary, Some(id('d')));
}

#[test]
fn a_replaced_primary_that_missed_a_slots_move_follows_its_successor() {
    for allow_replica_migration in [true, false] {
        let mut bus = bus_of('b');
        bus.configure(NOW, Config { allow_replica_migration, ..Config::default() });
        for (name, config_epoch, slots) in [('d', 4, 101..200), ('a', 3, 0..101)] {
            assert!(bus.myself().is_primary());
            let slots = slots.collect();
            let claim = Header { primary: None, config_epoch, slots, ..header(&bus, name) };
            tell(&mut bus, &claim, &heartbeat(Beat::Pong));
        }
        assert_eq!(bus.myself().primary, Some(id('d')));
    }
}

#[test]
fn a_handover_is_saved_unless_it_would_spoil_the_file() {
    for (plan, is_kept) in [("t:s:d:1-2,4-4", true), ("a\nb", false), ("\"", false), ("", false)] {
        let mut bus = bus_of('a');
        bus.set_handover(Some(plan));
        let file = NodesFile::parse(&bus.nodes_file().to_string()).unwrap();
        let restarted = Bus::new(NOW, Config::default(), file, 2, SECRET);
        assert_eq!(restarted.handover(), is_kept.then_some(plan));
    }
}

#[test]
fn a_slot_that_its_owner_has_given_up_is_not_held_against_its_next_one() {
    let mut bus = bus_of('c');
    let without = Header { config_epoch: 9, slots: (101..200).collect(), ..header(&bus, 'b') };
    tell(&mut bus, &without, &heartbeat(Beat::Pong));
    assert_eq!(bus.owner(100).unwrap().id, id('b'));

    let restarted = Bus::new(NOW, Config::default(), Some(bus.nodes_file()), 2, SECRET);
    for mut bus in [bus, restarted] {
        let with = Header { config_epoch: 8, slots: (0..=100).collect(), ..header(&bus, 'a') };
        assert_eq!(sent(&tell(&mut bus, &with, &heartbeat(Beat::Pong))), []);
        assert_eq!(bus.owner(100).unwrap().id, id('a'));
    }
}

#[test]
fn a_primary_promises_an_offset_only_once_the_driver_has_paused() {
    let mut bus = bus_of('a');
    let replica = header(&bus, 'c');
    let request = |bus: &mut Bus| match tell(bus, &replica, &Body::PauseRequest).pop() {
        Some(Action::PauseWrites { ticket, .. }) => ticket,
        other => panic!("{other:?}"),
    };
    let promise = |bus: &mut Bus| {
        let pong = sent(&tell(bus, &replica, &heartbeat(Beat::Ping))).pop().unwrap().header;
        pong.marks.contains(Marks::PAUSED).then_some(pong.offset)
    };
    let (first, second) = (request(&mut bus), request(&mut bus));
    bus.writes_paused(NOW, first, 7);
    assert_eq!(promise(&mut bus), None);
    bus.writes_paused(NOW, second, 8);
    assert_eq!(promise(&mut bus), Some(8));
}

#[test]
fn a_stranger_gets_a_bare_pong_and_changes_nothing() {
    let mut bus = bus_of('a');
    let stranger =
        Header { config_epoch: 9, current_epoch: 9, slots: SlotSet::ALL, ..header(&bus, 'z') };
    let extensions = vec![Extension::Secret([b'0'; 40]), Extension::Forgotten(id('b'), 60)];
    let ping = Body::Heartbeat { beat: Beat::Ping, gossip: Vec::new(), extensions };
    let before = bus.nodes_file();
    assert_eq!(sent(&tell(&mut bus, &stranger, &ping))[0].body, heartbeat(Beat::Pong));
    assert_eq!(tell(&mut bus, &stranger, &Body::Fail(id('c'))), []);
    assert_eq!((bus.nodes_file(), bus.secret()), (before, &SECRET));
}

#[test]
fn strangers_are_limited_in_links_frames_and_handshakes() {
    let mut bus = Bus::new(NOW, Config::default(), None, 1, SECRET);
    let links: Vec<_> = (0..600).map_while(|_| bus.accepted(NOW, IP, IP)).collect();
    assert_eq!(links.len(), 512);
    let mut stranger = header(&bus, 'z');
    for number in 0..400 {
        stranger.address.bus_port = number;
        let link = links[1 + usize::from(number) / 101];
        bus.received(NOW, link, &stranger.encode(&heartbeat(Beat::Meet)).unwrap());
    }
    assert_eq!(bus.nodes().count(), 1 + 256);
    assert!(bus.take_actions().contains(&Action::Close { link: links[1] }));

    assert_eq!((0..9).map_while(|_| bus.accepted(NOW + 2000, IP, IP)).count(), 9);
    assert!(bus.take_actions().contains(&Action::Close { link: links[0] }));
    bus.tick(NOW + 40_000);
    assert_eq!((bus.nodes().count(), bus.links.open.len()), (1, 0));
}

#[test]
fn valkey_is_refused_by_name_and_is_told_nothing() {
    let valkey = NodeId::parse(&VALKEY[40..80]).unwrap();
    let address = Address { ip: IP.to_string(), ports: [1, 0], bus_port: 2 };
    let entry =
        Gossip { id: valkey, ping_sent: 0, pong_received: 0, address, flags: Flags::PRIMARY };
    let rumour = Body::Heartbeat { beat: Beat::Pong, gossip: vec![entry], extensions: Vec::new() };
    for is_met in [true, false] {
        let mut bus = bus_of('a');
        let member = header(&bus, 'c');
        match is_met {
            true => bus.meet(NOW, b"127.0.0.1", 1, Some(2)).unwrap(),
            false => _ = tell(&mut bus, &member, &rumour),
        }
        bus.tick(NOW);
        let dialled = bus.take_actions().into_iter().find_map(|action| match action {
            Action::Connect { link, port: 2, .. } => Some(link),
            _ => None,
        });
        bus.connected(NOW, dialled.unwrap());
        bus.received(NOW, dialled.unwrap(), VALKEY);
        let actions = bus.take_actions();
        assert!(sent(&actions).iter().map(|frame| &frame.body).eq([&heartbeat(Beat::Ping)]));
        let names_it = |action: &Action| matches!(action, Action::Log { text, .. } if text.contains("is Valkey"));
        assert!(actions.iter().any(names_it));

        tell(&mut bus, &member, &rumour);
        assert_eq!(bus.nodes().count(), 5);
    }
}
