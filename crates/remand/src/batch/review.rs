//! Applies what people have decided about a batch's rejected items since it last ran.

use super::Options;
use super::state::Store;
use crate::Error;
use crate::ledger::ReviewState;

pub(super) fn take_up(store: &Store, options: &Options) -> Result<(), Error> {
    let Some(ledger) = options.pipeline.stages().last().and_then(|agent| agent.ledger()) else {
        return Ok(());
    };
    for (id, run_id) in store.in_review()? {
        let review = match ledger.review(&run_id) {
            Ok(review) => review,
            // The other rows need no ledger.
            Err(error) => {
                (options.on_note)(&format!("Decisions from review cannot be read: {error}"));
                break;
            }
        };
        let Some(review) = review.filter(|review| review.state != ReviewState::Pending) else {
            continue;
        };
        let note = review.note.map_or(".".to_owned(), |note| format!(": {note}"));
        let reason = format!("It was {} in review{note}", review.state.as_str());
        store.decide(id, review.output.as_deref(), &reason)?;
    }
    Ok(())
}
