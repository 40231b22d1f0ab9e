//! The coordinator's steps for a [`Query`](crate::Query).

use slotwise_engine::{Args, Context, Error, Outcome, Resume, Steps};
use slotwise_resp::Reply;

use crate::nodes::primaries;
use crate::round::{Round, garbled, request};
use crate::{AnyQuery, Prepare};

pub(crate) enum Querying {
    New(Prepare),
    Counting(Asked),
    Mapping(Asked),
    Ended,
}

pub(crate) struct Asked {
    query: Box<dyn AnyQuery>,
    round: Round,
}

impl Steps for Querying {
    fn step(
        &mut self,
        ctx: &mut Context,
        args: Args,
        resume: Resume,
        reply: &mut Reply,
    ) -> Outcome<bool> {
        let ask = |ctx: &Context, query: Box<dyn AnyQuery>, subcommand, payload: &[u8]| {
            let (nodes, request) = (primaries(ctx, false)?, request(subcommand, payload, args));
            let round = Round::ask_all(ctx, nodes, request, query.patience(), resume)?;
            Outcome::Ok(Asked { query, round })
        };
        *self = match std::mem::replace(self, Self::Ended) {
            Self::New(prepare) => match prepare(ctx, args)? {
                query if query.needs_census() => Self::Counting(ask(ctx, query, "CENSUS", b"")?),
                query => Self::Mapping(ask(ctx, query, "QUERY", b"")?),
            },
            Self::Counting(Asked { mut query, round }) => {
                let answers = round.end();
                let bodies = answers.bodies(query.fingerprint(ctx))?;
                let total = query.add_up(&Vec::from_iter(bodies.iter().map(|(_, body)| *body)));
                let total = total.filter(|total| query.adopt(total).is_some()).ok_or(Error::new(
                    "ERR The statistics of the primaries do not fit this query, or exceed its limits",
                ))?;
                Self::Mapping(ask(ctx, query, "QUERY", &total)?)
            }
            Self::Mapping(Asked { query, round }) => {
                let answers = round.end();
                let bodies = answers.bodies(query.fingerprint(ctx))?.into_iter();
                let shares =
                    bodies.map(|(node, it)| query.unpack(ctx, it).ok_or_else(|| garbled(node)));
                let shares = shares.collect::<Outcome<_>>()?;
                drop(answers);
                return query.reduce(ctx, args, shares, reply).map(|()| true);
            }
            Self::Ended => unreachable!("an errand has no step after its last"),
        };
        Ok(false)
    }
}
