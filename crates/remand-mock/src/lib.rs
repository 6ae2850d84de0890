//! A scripted LLM provider that fails on cue.
