//! Remand's in-process models: entailment and chat on a CPU.
