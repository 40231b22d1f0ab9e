//! What the settings of arrays must satisfy beyond their bounds.

use super::Settings;

pub(super) fn check_slice_size(settings: &Settings) -> Result<(), String> {
    require(settings.array_slice_size.is_power_of_two(), "array-slice-size must be a power of two")
}

pub(super) fn check_kmax(settings: &Settings) -> Result<(), String> {
    require(
        are_ordered(settings),
        "array-sparse-kmax must be greater than array-sparse-kmin when non-zero",
    )
}

pub(super) fn check_kmin(settings: &Settings) -> Result<(), String> {
    require(are_ordered(settings), "array-sparse-kmin must be less than array-sparse-kmax")
}

fn are_ordered(settings: &Settings) -> bool {
    settings.array_sparse_kmax == 0 || settings.array_sparse_kmin < settings.array_sparse_kmax
}

fn require(holds: bool, reason: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| reason.into())
}
