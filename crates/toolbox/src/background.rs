//! Where a program that was started as one of Stockade's own processes becomes it.

/// If this process was started to be one of Stockade's own, serves as that and exits.
pub fn run_keeper_if_asked() {
    stockade_image::serve_chore_if_asked();
    stockade_engine::run_keeper_if_asked();
    stockade_forks::serve_chore_if_asked();
}
