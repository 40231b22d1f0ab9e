//! The data structures behind the server's types. Nothing here knows of commands or replies.

mod prefetch;
mod varint;

pub use prefetch::prefetch;
