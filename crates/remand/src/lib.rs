//! The recovery layer for LLM agents.
