use std::time::{Duration, Instant};

use anyhow::Result;

#[derive(Clone, Copy)]
pub struct Schedule {
    samples: usize,
    /// How many samples one side takes before the other's turn.
    in_a_row: usize,
    /// Before each sample, and not counted.
    pause: Duration,
}

impl Schedule {
    /// As an agent calls, with time to think in between.
    pub fn paced(samples: usize) -> Self {
        Self { samples, in_a_row: 1, pause: Duration::from_millis(20) }
    }

    /// The same in longer turns, for a baseline that disturbs the sample after it.
    pub fn paced_in_turns(samples: usize) -> Self {
        Self { in_a_row: 10, ..Self::paced(samples) }
    }

    pub fn back_to_back(samples: usize) -> Self {
        Self { samples, in_a_row: 20, pause: Duration::ZERO }
    }

    /// For samples that are each long enough to be a turn.
    pub fn long(samples: usize) -> Self {
        Self { samples, in_a_row: 1, pause: Duration::ZERO }
    }
}

pub type Subject<'a> = &'a mut dyn FnMut() -> Result<()>;

/// Prints one table row: both medians, and their ratio.
pub fn compare(
    name: &str,
    baseline_name: &str,
    schedule: Schedule,
    ours: Subject<'_>,
    baseline: Subject<'_>,
) -> Result<()> {
    compare_prepared((name, baseline_name), schedule, &mut || Ok(()), ours, baseline)
}

/// `prepare` runs before each sample, and is not counted.
pub fn compare_prepared(
    (name, baseline_name): (&str, &str),
    schedule: Schedule,
    prepare: Subject<'_>,
    ours: Subject<'_>,
    baseline: Subject<'_>,
) -> Result<()> {
    ours()?;
    baseline()?;
    let (mut our_times, mut baseline_times) = (Vec::new(), Vec::new());
    while our_times.len() < schedule.samples {
        take_turn(schedule, prepare, ours, &mut our_times)?;
        take_turn(schedule, prepare, baseline, &mut baseline_times)?;
    }
    let (ours, baseline) = (median_ms(our_times), median_ms(baseline_times));
    let ratio = ours / baseline;
    let digits = if ratio < 0.1 { 3 } else { 2 };
    println!("| {name} | {ours:.2} ms | {baseline:.2} ms, {baseline_name} | {ratio:.digits$}× |");
    Ok(())
}

fn take_turn(
    schedule: Schedule,
    prepare: Subject<'_>,
    subject: Subject<'_>,
    times: &mut Vec<Duration>,
) -> Result<()> {
    for _ in 0..schedule.in_a_row {
        prepare()?;
        std::thread::sleep(schedule.pause);
        let started = Instant::now();
        subject()?;
        times.push(started.elapsed());
    }
    Ok(())
}

fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times.get(times.len() / 2).map_or(f64::NAN, |median| median.as_secs_f64() * 1000.0)
}
