//! Holds a credential, renews it early, and lets all who need a new one share one fetch.
//!
//! Times are the wall clock's: a token also runs out while a laptop sleeps.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, WeakShared};
use remand_core::Failure;

use crate::support::lock;

/// How long before its end a credential is renewed, or half its life if that is less.
const RENEW_BEFORE: Duration = Duration::from_secs(300);
/// How long before its end it is no longer sent, or a quarter of its life.
const RETIRE_BEFORE: Duration = Duration::from_secs(30);
/// One with no known end is read again this often, since its file may be rewritten.
const REREAD_EVERY: Duration = Duration::from_secs(300);
/// How long a request waits for a renewal while the old credential is still good.
const EARLY_WAIT: Duration = Duration::from_secs(3);
/// The time between two early renewals.
const EARLY_PAUSE: Duration = Duration::from_secs(15);
/// A refusal of one younger than this is no sign that a new one would help.
const FRESH_FOR: Duration = Duration::from_secs(5);

type Fetch<T> = BoxFuture<'static, Result<(T, Option<SystemTime>), Failure>>;
type Pending<T> = BoxFuture<'static, Result<Arc<Held<T>>, Failure>>;

pub(super) struct Held<T> {
    pub value: T,
    fetched: SystemTime,
    retired: Option<SystemTime>,
}

pub(super) struct Cache<T>(Mutex<State<T>>);

struct State<T> {
    /// With the time to renew it.
    held: Option<(Arc<Held<T>>, SystemTime)>,
    /// Weak, so that a fetch ends when the last request that waits for it does.
    pending: Option<WeakShared<Pending<T>>>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::new(State { held: None, pending: None }))
    }
}

impl<T: Send + Sync + 'static> Cache<T> {
    pub(super) async fn get(self: &Arc<Self>, fetch: impl FnOnce() -> Fetch<T>) -> Result<Arc<Held<T>>, Failure> {
        let now = SystemTime::now();
        let (old, pending) = {
            let mut state = lock(&self.0);
            let old = match state.held.as_mut().filter(|(held, _)| held.is_good_at(now)) {
                Some((held, renewal)) if now < *renewal => return Ok(held.clone()),
                // This request renews it, and the others go on meanwhile.
                Some((held, renewal)) => {
                    *renewal = now + EARLY_PAUSE;
                    Some(held.clone())
                }
                None => None,
            };
            let pending = state.pending.as_ref().and_then(WeakShared::upgrade);
            let pending = pending.unwrap_or_else(|| self.clone().keep(fetch()).boxed().shared());
            state.pending = pending.downgrade();
            (old, pending)
        };
        let Some(old) = old else { return pending.await };
        Ok(tokio::time::timeout(EARLY_WAIT, pending).await.ok().and_then(Result::ok).unwrap_or(old))
    }

    async fn keep(self: Arc<Self>, fetch: Fetch<T>) -> Result<Arc<Held<T>>, Failure> {
        let fetched = fetch.await;
        let (now, mut state) = (SystemTime::now(), lock(&self.0));
        state.pending = None;
        let (value, expiry) = fetched?;
        let before_expiry = |margin: Duration, share| {
            expiry.map(|expiry| expiry - margin.min(expiry.duration_since(now).unwrap_or_default() / share))
        };
        let held = Arc::new(Held { value, fetched: now, retired: before_expiry(RETIRE_BEFORE, 4) });
        state.held = Some((held.clone(), before_expiry(RENEW_BEFORE, 2).unwrap_or(now + REREAD_EVERY)));
        Ok(held)
    }

    /// Forgets a credential that was refused. Returns whether another may fare better.
    pub(super) fn discard(&self, refused: &Arc<Held<T>>) -> bool {
        let is_fresh = refused.fetched.elapsed().is_ok_and(|age| age < FRESH_FOR);
        if !is_fresh {
            lock(&self.0).held.take_if(|(held, _)| Arc::ptr_eq(held, refused));
        }
        !is_fresh
    }
}

impl<T> Held<T> {
    fn is_good_at(&self, now: SystemTime) -> bool {
        self.retired.is_none_or(|retired| now < retired)
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use remand_core::Class;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn issue(value: u8) -> Fetch<u8> {
        ready(Ok((value, Some(SystemTime::now() + HOUR)))).boxed()
    }

    /// Holds the credential 1, which was fetched `age` ago for an hour.
    fn aged(age: Duration) -> Arc<Cache<u8>> {
        let fetched = SystemTime::now() - age;
        let held = Held { value: 1, fetched, retired: Some(fetched + HOUR - RETIRE_BEFORE) };
        let held = Some((Arc::new(held), fetched + HOUR - RENEW_BEFORE));
        Arc::new(Cache(Mutex::new(State { held, pending: None })))
    }

    #[tokio::test(start_paused = true)]
    async fn a_renewal_that_fails_or_hangs_leaves_the_old_credential_in_use() {
        let failing = ready(Err(Failure::new(Class::Transient, "down"))).boxed();
        for fetch in [failing, pending().boxed()] {
            let (cache, start) = (aged(HOUR - 2 * RETIRE_BEFORE), tokio::time::Instant::now());
            assert_eq!(cache.get(|| fetch).await.unwrap().value, 1);
            assert!(start.elapsed() <= EARLY_WAIT);
            assert_eq!(cache.get(|| issue(2)).await.unwrap().value, 1, "the next renewal waits its turn");
        }
    }

    #[tokio::test]
    async fn a_credential_at_its_end_is_never_sent() {
        let failing = || ready(Err(Failure::new(Class::Auth, "refused"))).boxed();
        assert!(aged(HOUR - RETIRE_BEFORE / 2).get(failing).await.is_err());
    }

    #[tokio::test]
    async fn a_fetch_outlives_the_request_that_began_it_but_not_the_last() {
        let cache = Arc::new(Cache::default());
        assert!(cache.get(|| pending().boxed()).now_or_never().is_none());

        let (sender, receiver) = tokio::sync::oneshot::channel();
        let mut first = cache.get(|| receiver.map(|value| Ok((value.unwrap(), None))).boxed()).boxed();
        let mut second = cache.get(|| issue(9)).boxed();
        assert!((&mut first).now_or_never().is_none() && (&mut second).now_or_never().is_none());
        drop(first);
        sender.send(2).unwrap();
        assert_eq!(second.await.unwrap().value, 2);
    }

    #[tokio::test]
    async fn a_refused_credential_is_replaced_once() {
        let cache = aged(HOUR / 2);
        let old = cache.get(|| issue(9)).await.unwrap();
        assert!(cache.discard(&old));
        let new = cache.get(|| issue(2)).await.unwrap();
        // A slower request with the old one may try again too, and does not take the new one with it.
        assert!(cache.discard(&old) && !cache.discard(&new));
        assert_eq!(cache.get(|| issue(9)).await.unwrap().value, 2);
    }
}
