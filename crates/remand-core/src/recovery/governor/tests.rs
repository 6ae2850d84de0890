use std::collections::VecDeque;

use super::*;

const REFUSED: AttemptResult = AttemptResult::Failed(Class::RateLimited);
const FREE: (Usage, f64) = (Usage::new(0, 0), 0.0);
const DOWN: Ending = Ending::Faulted(Stop::Transient);

fn bounds(concurrency: usize) -> Bounds {
    Bounds {
        concurrency,
        max_tokens: None,
        max_cost: None,
        price: Price::new(1e6, 2e6),
        output_limit: None,
        outage_timeout: Duration::from_secs(120),
        is_remote: false,
    }
}

/// A governor with a clock that moves only when it has to.
struct Rig {
    governor: Governor,
    now: Instant,
}

impl Rig {
    fn new(bounds: Bounds) -> Self {
        let now = Instant::now();
        Self { governor: Governor::new(bounds, Spending::default(), now), now }
    }

    fn start(&mut self, requeues: u32) -> Option<Ticket> {
        loop {
            match self.governor.start(10, requeues, self.now) {
                Ok(ticket) => return Some(ticket),
                Err(Later(due)) => self.now = due?,
            }
        }
    }

    fn end(&mut self, ticket: Option<Ticket>, ending: Ending) -> Vec<Disposition> {
        self.governor.ended(ticket.expect("it started"), ending, FREE, self.now);
        self.dispositions()
    }

    fn run(&mut self, ending: Ending) -> Vec<Disposition> {
        let ticket = self.start(0);
        self.end(ticket, ending)
    }

    fn dispositions(&mut self) -> Vec<Disposition> {
        self.governor.take_dispositions().into_iter().map(|(_, disposition)| disposition).collect()
    }
}

/// Returns the successes a second and the share refused, when `admits` decides at each second.
fn traffic(concurrency: usize, latency: f64, seconds: f64, mut admits: impl FnMut(f64) -> bool) -> (f64, f64) {
    let Rig { mut governor, now: began } = Rig::new(Bounds { is_remote: true, ..bounds(concurrency) });
    let (mut flights, mut passed, mut refused) = (VecDeque::new(), 0.0, 0.0);
    for tick in (0..(seconds * 1000.0) as u64).step_by(if latency < 0.1 { 2 } else { 10 }) {
        let now = began + Duration::from_millis(tick);
        while let Some((ticket, _, is_ok)) =
            flights.pop_front_if(|(_, sent, _): &mut (_, Instant, _)| (now - *sent).as_secs_f64() >= latency)
        {
            let result = if is_ok { AttemptResult::Ok } else { REFUSED };
            governor.request_ended(ticket, result, FREE, now);
            governor.ended(ticket, Ending::Answered, FREE, now);
        }
        while let Ok(ticket) = governor.start(10, 0, now) {
            governor.sent(ticket, now);
            let is_ok = admits(tick as f64 / 1000.0);
            *(if is_ok { &mut passed } else { &mut refused }) += 1.0;
            flights.push_back((ticket, now, is_ok));
        }
    }
    (passed / seconds, refused / (passed + refused))
}

/// A token bucket that holds `burst` seconds of `rate`.
fn bucket(rate: impl Fn(f64) -> f64, burst: f64) -> impl FnMut(f64) -> bool {
    let (mut tokens, mut then) = (rate(0.0) * burst, 0.0);
    move |now| {
        tokens = (tokens + (now - then) * rate(now)).min((rate(now) * burst).max(1.0));
        then = now;
        let is_ok = tokens >= 1.0;
        tokens -= f64::from(u8::from(is_ok));
        is_ok
    }
}

#[test]
fn finds_a_hidden_rate_limit_with_few_refusals() {
    let mut misses = Vec::new();
    for rate in [10.0, 50.0, 1000.0_f64] {
        for (concurrency, latency) in [(16, 0.002), (64, 0.02), (64, 0.2), (256, 2.0)] {
            for burst in [1.0, 60.0] {
                if rate * latency * 1.5 > concurrency as f64 || rate * burst > 5000.0 {
                    continue;
                }
                let seconds = (40.0 * concurrency as f64 / rate).max(20.0).max(burst * 3.0);
                let (got, refused) = traffic(concurrency, latency, seconds, bucket(|_| rate, burst));
                if got < 0.9 * rate || refused > 0.05 {
                    misses.push(format!(
                        "{rate}/s, {concurrency} at {latency} s, burst {burst}: {got:.1}/s, {refused:.3}"
                    ));
                }
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn finds_a_limit_that_is_counted_by_the_minute() {
    let (mut minute, mut used) = (0, 0);
    let (got, refused) = traffic(16, 0.1, 900.0, |now| {
        used = if std::mem::replace(&mut minute, now as u32 / 60) == minute { used + 1 } else { 1 };
        used <= 500
    });
    assert!(got * 60.0 > 450.0 && refused < 0.08, "{got}/s, {refused}");
}

#[test]
fn follows_a_limit_that_moves() {
    for (before, after) in [(100.0, 20.0), (20.0, 100.0)] {
        let rate = |now| if now < 30.0 { before } else { after };
        let (got, refused) = traffic(32, 0.02, 150.0, bucket(rate, 1.0));
        let allowed = (before + 4.0 * after) / 5.0;
        assert!(got > 0.85 * allowed && refused < 0.05, "{got} of {allowed}, {refused}");
    }
}

#[test]
fn refusals_that_are_not_about_rate_do_not_choke_the_batch() {
    for share in [0.005, 0.02, 0.05, 0.3] {
        let mut dice = fastrand::Rng::with_seed(7);
        let (got, _) = traffic(16, 0.1, 120.0, |_| dice.f64() >= share);
        assert!(got > 0.4 * 160.0 * (1.0 - share), "{got}/s with {share} refused at random");
    }
}

#[test]
fn a_run_that_waits_for_its_own_retry_frees_its_slot() {
    let mut rig = Rig::new(bounds(1));
    let first = rig.start(0).expect("a free slot");
    rig.governor.wait(first, true);
    assert_eq!(rig.start(0), None);
    rig.governor.wait(first, false);
    let second = rig.start(0);
    assert_eq!(rig.governor.resume(first, None, rig.now), Err(Later(None)));
    rig.end(second, Ending::Answered);
    assert_eq!(rig.governor.resume(first, None, rig.now + Duration::from_secs(1)), Ok(u32::MAX));
}

#[test]
fn a_fault_stands_once_another_item_is_answered() {
    let mut rig = Rig::new(bounds(4));
    assert_eq!(rig.run(DOWN), []);
    assert_eq!(rig.run(Ending::Answered), [Disposition::Record; 2]);
}

#[test]
fn many_faults_of_older_items_are_no_outage() {
    let mut rig = Rig::new(bounds(50));
    let poisoned: Vec<_> = (0..30).map(|_| rig.start(0)).collect();
    rig.run(Ending::Answered);
    poisoned.into_iter().for_each(|ticket| assert_eq!(rig.end(ticket, DOWN), []));
    rig.governor.settle();
    assert_eq!((rig.dispositions(), rig.governor.why_pending()), (vec![Disposition::Record; 30], None));
}

#[test]
fn a_short_outage_fails_nothing() {
    let mut rig = Rig::new(bounds(4));
    rig.run(Ending::Answered);
    let straggler = rig.start(0);
    let dispositions: Vec<_> = (0..15).flat_map(|_| rig.run(DOWN)).collect();
    assert_eq!(dispositions, [Disposition::Requeue; 15]);
    assert!(rig.governor.is_probing());
    rig.run(Ending::Answered);
    assert!(!rig.governor.is_probing());
    rig.end(straggler, DOWN);
    assert_eq!(rig.run(Ending::Answered), [Disposition::Record, Disposition::Requeue]);
}

#[test]
fn a_long_outage_halts_after_few_probes() {
    let mut rig = Rig::new(bounds(4));
    rig.run(Ending::Answered);
    let (began, mut items) = (rig.now, 0);
    while rig.governor.halt(rig.now).is_none() {
        assert!(!rig.run(DOWN).contains(&Disposition::Record));
        items += 1;
    }
    assert_eq!(rig.governor.why_pending(), Some(Halt::Outage(Stop::Transient)));
    assert!(items < 50 && (120..=125).contains(&(rig.now - began).as_secs()));
}

#[test]
fn an_outage_among_the_last_items_leaves_them_pending() {
    for (faults, disposition) in [(2, Disposition::Record), (3, Disposition::LeavePending)] {
        let mut rig = Rig::new(bounds(4));
        rig.run(Ending::Answered);
        (0..faults).for_each(|_| assert_eq!(rig.run(DOWN), []));
        rig.governor.settle();
        assert_eq!(rig.dispositions(), vec![disposition; faults]);
    }
}

#[test]
fn a_free_answer_does_not_open_the_gates_of_a_capped_batch() {
    let mut rig = Rig::new(Bounds { max_tokens: Some(1000), ..bounds(64) });
    rig.run(Ending::Answered);
    assert_eq!(std::iter::from_fn(|| rig.start(0)).count(), 1);
}

#[test]
fn a_bad_key_halts_at_once() {
    let mut rig = Rig::new(bounds(4));
    assert_eq!(rig.run(Ending::Barred(Stop::Auth)), [Disposition::LeavePending]);
    assert_eq!((rig.start(0), rig.governor.halt(rig.now)), (None, Some(Halt::Barred(Stop::Auth))));
}

#[test]
fn a_rate_limit_never_fails_an_item() {
    let mut rig = Rig::new(bounds(4));
    rig.run(Ending::Answered);
    for requeues in 0..=5 {
        let ticket = rig.start(requeues);
        rig.end(ticket, Ending::RateLimited);
        rig.governor.settle();
        assert_eq!(rig.dispositions(), [if requeues < 5 { Disposition::Requeue } else { Disposition::LeavePending }]);
    }
    assert_eq!(rig.governor.why_pending(), Some(Halt::Outage(Stop::RateLimited)));
}

#[test]
fn caps_count_what_is_in_flight() {
    let usage = Usage::new(20, 80);
    let capped = [
        (Bounds { max_tokens: Some(1050), ..bounds(64) }, Halt::MaxTokens),
        (Bounds { max_cost: Some(1900.0), ..bounds(64) }, Halt::MaxCost),
    ];
    for (bounds, halt) in capped {
        let (mut rig, mut waves) = (Rig::new(bounds), Vec::new());
        while rig.governor.halt(rig.now).is_none() {
            let wave: Vec<_> = std::iter::from_fn(|| rig.start(0)).collect();
            for &ticket in &wave {
                rig.governor.request_ended(ticket, AttemptResult::Ok, (usage, 180.0), rig.now);
                rig.governor.ended(ticket, Ending::Answered, (usage, 180.0), rig.now);
            }
            waves.push(wave.len());
        }
        assert_eq!((waves, rig.governor.why_pending()), (vec![1, 5, 2, 1, 1, 0], Some(halt)));
        assert_eq!(rig.governor.spending().total, Spend { tokens: 1000, cost: 1800.0 });
    }
}
