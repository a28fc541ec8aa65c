//! One file for each verb that is more than a call to the toolbox.

mod attach;
mod call;
mod gc;
mod logs;
mod run;
mod stop;
mod trust;
mod wait;

pub use attach::attach;
pub use call::call;
pub use gc::gc;
pub use logs::logs;
pub use run::run;
pub use stop::stop;
pub use trust::trust;
pub use wait::wait;
