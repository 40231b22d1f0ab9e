//! Switches that change how one connection, or all, are served.

use slotwise_resp::Reply;

use super::choice;
use crate::args::{deadline_in_millis, keyword};
use crate::{Args, Context, Error, Modes, Outcome, Pause};

pub(super) fn pause(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let holds_all = match args[3..] {
        [] => true,
        [mode] => choice(mode, "all", "write")
            .map_err(|_| Error::new("ERR CLIENT PAUSE mode must be WRITE or ALL"))?,
        _ => return Err(Error::subcommand_syntax(args)),
    };
    if let Some(until) = deadline_in_millis(args[2], ctx.now())? {
        ctx.global().end_pause_if_due();
        // A second pause can only make the first longer or stricter.
        ctx.global().change_status(|status| {
            let pause = status.pause.get_or_insert(Pause { until, holds_all });
            pause.until = pause.until.max(until);
            pause.holds_all |= holds_all;
        });
    }
    reply.ok();
    Ok(())
}

pub(super) fn unpause(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    ctx.global().change_status(|status| status.pause = None);
    reply.ok();
    Ok(())
}

/// The dispatcher drops the replies, this command's own included.
pub(super) fn reply(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    match &*keyword(args[2]) {
        b"ON" => ctx.modes().remove(Modes::MUTED),
        b"OFF" => ctx.modes().insert(Modes::REPLY_OFF),
        b"SKIP" => ctx.modes().insert(Modes::SKIP_NEXT),
        _ => return Err(Error::SYNTAX),
    }
    reply.ok();
    Ok(())
}

pub(super) fn switch(ctx: &mut Context, args: Args, reply: &mut Reply, mode: Modes) -> Outcome {
    ctx.modes().set(mode, choice(args[2], "on", "off")?);
    reply.ok();
    Ok(())
}
