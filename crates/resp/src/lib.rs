//! Bytes to requests, and replies to bytes: RESP2, RESP3 and inline commands.

mod double;
mod integer;
mod prefix;
mod replies;
mod reply;
mod request;
mod short;
mod words;

pub use double::DoubleText;
pub use integer::parse_integer;
pub use prefix::RequestPrefix;
pub use replies::{take_line, take_reply};
pub use reply::{Mark, Protocol, Reply};
pub use request::{Parser, ProtocolError, Request};
pub use slotwise_buffers::Rope;
pub use words::split_words;
