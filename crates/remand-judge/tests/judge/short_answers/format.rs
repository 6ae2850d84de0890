//! Reads a file of short answers. The program that fits the weights shares this.
//!
//! A line is a mark, a space and a text, in which `\n` is a line break. `=` gives the evidence for the lines after it,
//! `?` their task, and `#` a comment. Any other mark is an answer's label.

use remand_judge::eval::Row;

/// Each answer with its mark. `+` and `±` are supported.
pub(crate) fn read(file: &str) -> Vec<(&str, Row)> {
    let (mut setting, mut answers) = (Row::default(), Vec::new());
    for (mark, text) in file.lines().filter_map(|line| line.split_once(' ')) {
        let text = text.replace("\\n", "\n");
        match mark {
            "#" => {}
            "=" => setting = Row { group: text.clone(), evidence: vec![text], ..Row::default() },
            "?" => setting.task = text,
            _ => answers.push((mark, Row { agent_output: text, supported: "+±".contains(mark), ..setting.clone() })),
        }
    }
    answers
}
