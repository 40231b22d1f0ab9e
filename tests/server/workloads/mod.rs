//! Small applications with many clients at once.

mod consumer_groups;
mod leaderboard;
mod rate_limiter;
