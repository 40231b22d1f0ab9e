//! Small applications with many clients at once.

mod consumer_groups;
mod dead_letters;
mod leaderboard;
mod rate_limiter;
