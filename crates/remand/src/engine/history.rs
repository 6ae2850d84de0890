//! A run's additions to a history. However the run ends, even by being dropped, only what may be
//! kept stays.

use remand_core::{Message, Turn};

pub(super) struct History<'a> {
    messages: &'a mut Vec<Message>,
    /// The place of the task.
    start: usize,
    is_accepted: bool,
}

impl<'a> History<'a> {
    pub(super) fn begin(messages: &'a mut Vec<Message>, task: Option<Message>) -> Self {
        let start = messages.len();
        messages.extend(task);
        Self { messages, start, is_accepted: false }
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
        self.messages.len() - self.messages[self.start..].iter().rev().take_while(is_paused).count()
    }
}

impl Drop for History<'_> {
    fn drop(&mut self) {
        let is_accepted = self.is_accepted;
        let called_tools = self.messages[self.start..].iter().any(|message| !message.calls().is_empty());
        let unwanted = self.messages.extract_if(self.start.., |message| match message {
            Message::Returned { .. } => true,
            Message::Assistant(turn) if is_accepted => turn.is_empty() && turn.native.is_none(),
            Message::Assistant(turn) => {
                // What the model said beside its calls was never judged.
                (turn.text, turn.native) = Default::default();
                turn.calls.is_empty()
            }
            _ => !is_accepted && !called_tools,
        });
        unwanted.for_each(drop);
    }
}
