//! FT.GET and FT.MGET between the nodes of a cluster. Their keys may be in any slots.

use std::sync::Arc;

use slotwise_engine::{Context, Outcome, SlotSet, slot_of};
use slotwise_fanout::is_resp;

use super::Get;
use crate::catalog::Index;
use crate::commands::cluster::Clustered;

impl<const IS_LIST: bool> Clustered for Get<IS_LIST> {
    type Answer = Self::Share;

    fn index(get: &Self) -> &Arc<Index> {
        &get.index
    }

    fn drop_strays(get: &Self, share: &mut Self::Share, foreign: &SlotSet) {
        share.retain(|&(at, _)| !foreign.contains(slot_of(&get.keys[at])));
    }

    fn pack(_: &Self, shares: Vec<Self::Share>) -> Outcome<Self::Answer> {
        Ok(shares.into_iter().flatten().collect())
    }

    fn unpack(_: &Context, get: &Self, answer: Self::Answer) -> Option<Self::Share> {
        let fits = answer.iter().all(|(at, encoded)| *at < get.keys.len() && is_resp(encoded, 1));
        fits.then_some(answer)
    }
}
