//! The remand command.
