//! Remand's judge: checks, grounding and criteria, with reasons that an agent can act on.
