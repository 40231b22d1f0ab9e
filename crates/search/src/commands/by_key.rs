//! FT.GET, FT.MGET and FT.DEL, which name documents by their keys. Redis keeps them from RediSearch 1.

mod cluster;

use std::sync::Arc;

use slotwise_engine::{Args, Context, Error, Outcome, PreparedGather};
use slotwise_resp::Reply;

use crate::catalog::{Index, Part};
use crate::definition::KeyType;
use crate::fields::Content;
use crate::{request, working};

pub(super) struct Get<const IS_LIST: bool> {
    index: Arc<Index>,
    keys: Vec<Vec<u8>>,
}

impl<const IS_LIST: bool> PreparedGather for Get<IS_LIST> {
    type Plan = Self;
    /// The encoded documents, each after the position of its key.
    type Share = Vec<(usize, Vec<u8>)>;

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self> {
        let keys = args[2..].iter().map(|key| key.to_vec()).collect();
        Ok(Self { index: request::index(ctx, args)?, keys })
    }

    fn map(ctx: &mut Context, get: &Self) -> Outcome<Self::Share> {
        get.index.catch_up(ctx);
        let (ctx, mut found, mut size) = (&*ctx, Vec::new(), 0);
        for part in get.index.parts(ctx).filter(|_| get.index.key_type == KeyType::Hash) {
            for (at, key) in get.keys.iter().enumerate() {
                let Some(document) = get.document(ctx, &part, key) else { continue };
                size += document.len();
                working::check_size(size)?;
                found.push((at, document));
            }
        }
        Ok(found)
    }

    fn reduce(_: &mut Context, get: &Self, shares: Vec<Self::Share>, reply: &mut Reply) -> Outcome {
        let mut documents = vec![None; get.keys.len()];
        shares.into_iter().flatten().for_each(|(at, document)| documents[at] = Some(document));
        if IS_LIST {
            reply.array(documents.len());
        }
        for document in documents {
            match document {
                Some(encoded) => reply.raw(&encoded),
                None => reply.null(),
            }
        }
        Ok(())
    }
}

impl<const IS_LIST: bool> Get<IS_LIST> {
    fn document(&self, ctx: &Context, part: &Part, key: &[u8]) -> Option<Vec<u8>> {
        let doc = part.partition.find(key).filter(|_| part.is_live(ctx, key))?;
        let (stored, mut words) = (part.stored(doc, ctx.expiry_clock())?, Vec::new());
        stored.for_each(|name, content| match content {
            Content::Text(value) if !self.index.special_fields().any(|it| it == name) => {
                words.extend([name, value]);
            }
            _ => {}
        });
        let mut reply = Reply::default();
        reply.bulks(words);
        Some(reply.into_bytes())
    }
}

/// As in Redis, this is DEL, whether or not the index has the key.
pub(super) fn delete(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 4 {
        return Err(Error::wrong_arity("ft.del"));
    }
    request::index(ctx, args)?;
    let is_deleted = ctx.delete(args[2]);
    if is_deleted {
        ctx.log_as(|log| log.command(&[b"DEL", args[2]]));
    }
    reply.flag(is_deleted);
    Ok(())
}
