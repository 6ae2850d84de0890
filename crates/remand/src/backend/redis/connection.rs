//! The connection to Redis. It fails fast, says when Redis goes and comes back, and never holds up a run for long.

use std::io::Write;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Commands, RedisError};
use remand_core::Secret;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::Error;

/// For connecting, and for each command.
const TIMEOUT: Duration = Duration::from_secs(1);
/// How long Redis is left alone after it failed.
const PAUSE: Duration = Duration::from_secs(2);

pub(super) struct RedisConnection {
    client: Client,
    state: Mutex<State>,
}

enum State {
    New,
    Up(MultiplexedConnection),
    Away { next_try: Instant },
}

impl RedisConnection {
    pub(super) fn new(url: &Secret) -> Result<Self, Error> {
        // The URL is not quoted, since it may hold a password.
        let invalid =
            |_| Error::Settings("`redis` must look like redis://host:6379 or rediss://:password@host:6380/0".into());
        let client = Client::open(url.expose()).map_err(invalid)?;
        if url.expose().starts_with("rediss") {
            // The client takes the process's default, and panics without one.
            let _ = crate::support::net::crypto().install_default();
        }
        Ok(Self { client, state: Mutex::new(State::New) })
    }

    /// Runs a script that returns a list of strings. `None` means that Redis is away.
    pub(super) async fn eval(&self, script: &str, key: &str, arguments: Vec<String>) -> Option<Vec<String>> {
        let mut connection = self.connection().await?;
        match redis::cmd("EVAL").arg(script).arg(1).arg(key).arg(arguments).query_async(&mut connection).await {
            Ok(reply) => Some(reply),
            Err(error) => {
                self.lose(&mut *self.state.lock().await, &error);
                None
            }
        }
    }

    pub(super) fn delete_matching(&self, pattern: &str) -> Result<(), Error> {
        let delete = || {
            let mut connection = self.client.get_connection_with_timeout(TIMEOUT)?;
            connection.set_read_timeout(Some(10 * TIMEOUT))?;
            let keys: Vec<String> = connection.scan_match(pattern)?.collect::<Result<_, _>>()?;
            keys.chunks(1000).try_for_each(|keys| connection.unlink(keys))
        };
        delete()
            .map_err(|error: RedisError| Error::Settings(format!("the cache in Redis could not be cleared: {error}")))
    }

    async fn connection(&self) -> Option<MultiplexedConnection> {
        let mut state = self.state.lock().await;
        match &mut *state {
            State::Up(connection) => return Some(connection.clone()),
            State::Away { next_try } if *next_try > Instant::now() => return None,
            // All wait for the first connection, so that a burst at start-up keeps to the shared limits.
            State::New => {
                let connected = self.connect().await.inspect_err(|error| self.lose(&mut state, error)).ok()?;
                *state = State::Up(connected.clone());
                return Some(connected);
            }
            State::Away { next_try } => *next_try = Instant::now() + PAUSE,
        }
        // Only this caller waits for a later one.
        drop(state);
        let connected = self.connect().await.ok()?;
        *self.state.lock().await = State::Up(connected.clone());
        self.say("is back, and state is shared again");
        Some(connected)
    }

    async fn connect(&self) -> Result<MultiplexedConnection, RedisError> {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(Some(TIMEOUT)).set_response_timeout(Some(TIMEOUT));
        self.client.get_multiplexed_async_connection_with_config(&config).await
    }

    fn lose(&self, state: &mut State, error: &RedisError) {
        if !matches!(state, State::Away { .. }) {
            *state = State::Away { next_try: Instant::now() + PAUSE };
            self.say(&format!("is away ({error}), so this process goes on with its own cache and limits"));
        }
    }

    fn say(&self, news: &str) {
        let _ = writeln!(std::io::stderr(), "remand: Redis at {} {news}", self.client.get_connection_info().addr());
    }
}
