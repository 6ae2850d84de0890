//! A run's additions to a history. However the run ends, even by being dropped, only what may be
//! kept stays.

use remand_core::{Message, Turn};

pub(super) struct History<'a> {
    messages: &'a mut Vec<Message>,
    /// The place of the task.
    start: usize,
    /// The place of the run's first turn, after the task and any steps that came with it.
    first_turn: usize,
    is_accepted: bool,
}

impl<'a> History<'a> {
    pub(super) fn begin(messages: &'a mut Vec<Message>, task: Option<Message>, steps: &[Message]) -> Self {
        let start = messages.len();
        messages.extend(task.into_iter().chain(steps.iter().cloned()));
        Self { first_turn: messages.len(), messages, start, is_accepted: false }
    }

    pub(super) fn messages(&self) -> &[Message] {
        self.messages
    }

    /// Where the task stands in the messages.
    pub(super) fn start(&self) -> usize {
        self.start
    }

    pub(super) fn push(&mut self, turn: Turn) {
        self.messages.push(Message::Assistant(turn));
    }

    pub(super) fn last_turn(&mut self) -> Option<&mut Turn> {
        if let Some(Message::Assistant(turn)) = self.messages.last_mut() { Some(turn) } else { None }
    }

    /// The start of an answer that the provider paused and has since continued.
    pub(super) fn paused_text(&self) -> String {
        let paused = self.messages[self.paused_from()..].iter();
        paused
            .filter_map(|message| if let Message::Assistant(turn) = message { Some(&*turn.text) } else { None })
            .collect()
    }

    pub(super) fn send_back(&mut self, draft: String, feedback: String) {
        self.messages.truncate(self.paused_from());
        self.messages.push(Message::Returned { draft, feedback });
    }

    pub(super) fn accept(&mut self, turn: Turn) {
        self.push(turn);
        self.is_accepted = true;
    }

    fn paused_from(&self) -> usize {
        let is_paused = |message: &&Message| matches!(message, Message::Assistant(turn) if turn.calls.is_empty());
        self.messages.len() - self.messages[self.first_turn..].iter().rev().take_while(is_paused).count()
    }

    /// The run's own turns that may be kept.
    pub(super) fn turns(&mut self) -> Vec<Message> {
        self.clean();
        self.messages[self.first_turn..].to_vec()
    }

    fn clean(&mut self) {
        let is_accepted = self.is_accepted;
        let unwanted = self.messages.extract_if(self.first_turn.., |message| match message {
            Message::Assistant(turn) if is_accepted => turn.is_empty() && turn.native.is_none(),
            Message::Assistant(turn) => {
                // What the model said beside its calls was never judged.
                (turn.text, turn.native) = Default::default();
                turn.calls.is_empty()
            }
            _ => true,
        });
        unwanted.for_each(drop);
    }
}

impl Drop for History<'_> {
    fn drop(&mut self) {
        self.clean();
        if !self.is_accepted && self.messages.len() == self.first_turn {
            self.messages.truncate(self.start);
        }
    }
}
