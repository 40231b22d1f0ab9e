//! The rules of safety, checked on every frame as it leaves its node.

use std::collections::{BTreeMap, BTreeSet};

use slotwise_cluster_bus::frame::{Body, Frame, Header, Reader};
use slotwise_cluster_bus::{NodeId, NodesFile};
use slotwise_slots::SlotSet;

#[derive(Default)]
pub(crate) struct Referee {
    /// What each node would remember after a power cut.
    durable: BTreeMap<NodeId, Epochs>,
    /// The voter and the epoch.
    votes: BTreeSet<(NodeId, u64)>,
    /// For each candidate and epoch, who has voted for it.
    ballots: BTreeMap<(NodeId, u64), BTreeSet<NodeId>>,
    /// For each config epoch, all that each primary has claimed under it.
    claims: BTreeMap<u64, BTreeMap<NodeId, SlotSet>>,
    /// The nodes' epochs that the protocol lets another node have too, until the two hear of each
    /// other: those taken with no vote, as in resharding, and those won with the vote of a primary
    /// that had been replaced and could not know.
    excused: BTreeSet<(NodeId, u64)>,
    pub(crate) elections_won: usize,
}

struct Epochs {
    current: u64,
    last_vote: u64,
    config: u64,
}

impl Referee {
    pub(crate) fn synced(&mut self, text: &str) {
        let file = NodesFile::parse(text).unwrap().unwrap();
        let (current, last_vote) = (file.current_epoch, file.last_vote_epoch);
        let epochs = Epochs { current, last_vote, config: file.myself().config_epoch };
        self.durable.insert(file.myself().id, epochs);
    }

    /// `receiver` is the node at the link's other end, as far as the sender knows.
    pub(crate) fn sent(&mut self, mut frame: &[u8], receiver: impl FnOnce() -> Option<NodeId>) {
        let Frame { header, body } =
            Reader::default().read(&mut frame, 1 << 20, |_| true).unwrap().unwrap();
        let (sender, epoch) = (header.sender, header.current_epoch);
        let durable = &self.durable[&sender];
        assert!(epoch <= durable.current, "{sender} has not synced epoch {epoch}");
        match body {
            Body::VoteRequest => _ = self.ballots.entry((sender, epoch)).or_default(),
            Body::Vote => {
                assert!(epoch <= durable.last_vote, "{sender} has not synced its vote in {epoch}");
                assert!(self.votes.insert((sender, epoch)), "{sender} voted twice in {epoch}");
                if let Some(candidate) = receiver() {
                    let ballot = self.ballots.get_mut(&(candidate, epoch));
                    ballot.expect("a vote is for the epoch that was asked for").insert(sender);
                    if self.is_replaced(&header) {
                        self.excused.insert((candidate, epoch));
                    }
                }
            }
            _ => {}
        }
        if header.primary.is_none() {
            self.check_claim(&header);
        }
    }

    fn is_replaced(&self, voter: &Header) -> bool {
        let later = self.claims.range(voter.config_epoch + 1..).flat_map(|(_, claims)| claims);
        let others = later.filter(|(node, _)| **node != voter.sender);
        others.fold(voter.slots.clone(), |left, (_, taken)| &left - taken).is_empty()
    }

    fn check_claim(&mut self, header: &Header) {
        let (node, epoch) = (header.sender, header.config_epoch);
        assert!(epoch <= self.durable[&node].config, "{node} has not synced its epoch {epoch}");
        let claims = self.claims.entry(epoch).or_default();
        if !claims.contains_key(&node) {
            match self.ballots.get(&(node, epoch)) {
                Some(voters) => {
                    assert!(voters.len() >= 2, "{node} won epoch {epoch} with only {voters:?}");
                    self.elections_won += 1;
                }
                None => _ = self.excused.insert((node, epoch)),
            }
        }
        let claimed = claims.entry(node).or_default();
        if *claimed == header.slots {
            return;
        }
        *claimed |= &header.slots;
        for (&rival, slots) in claims.iter().filter(|(rival, _)| **rival != node) {
            let is_excused = [node, rival].iter().any(|&id| self.excused.contains(&(id, epoch)));
            let shared = slots & &header.slots;
            assert!(
                is_excused || shared.is_empty(),
                "{node} and {rival} have {shared:?} in {epoch}"
            );
        }
    }
}
