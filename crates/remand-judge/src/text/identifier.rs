//! URLs, addresses, phone numbers and codes, which must match exactly.

use super::piece::{Ahead, Piece, Shape};
use super::unit::Unit;

/// How many pieces make up the URL, address or code that starts here.
pub(super) fn length(ahead: Ahead<'_>) -> Option<usize> {
    const LONGEST: usize = 200;
    if !ahead.at(1).glued {
        return (ahead.at(0).shape == Shape::Digits && ahead.at(0).text.len() > 15).then_some(1);
    }
    let is_url = matches!(ahead.at(0).text, "http" | "https") && ahead.at(1).text == ":" || ahead.at(0).text == "www";
    let belongs = |piece: &Piece<'_>| match piece.shape {
        Shape::Mark if is_url => !matches!(piece.text, "(" | ")" | "[" | "]" | "<" | ">" | "\"" | "'" | "," | ";"),
        Shape::Mark => matches!(piece.text, "-" | "_" | "." | "@"),
        _ => piece.text.is_ascii(),
    };
    // In "help@acme.com.Call us" the address ends with its sentence.
    let restarts =
        |at: usize| at > 2 && ahead.at(at).text == "." && ahead.at(at + 1).capital && !ahead.at(at - 1).capital;
    let run = ahead.0.iter().enumerate().take(LONGEST);
    let run = run.take_while(|(at, piece)| (*at == 0 || piece.glued) && belongs(piece) && !restarts(*at));
    let used = run.filter(|(_, piece)| piece.shape != Shape::Mark).last()?.0 + 1;
    // In "p95_latency: 870" the underscore parts the words of a field's name.
    let first_word = ahead.0[..used].iter().position(|piece| piece.text == "_");
    let used = first_word.filter(|at| *at > 0 && !is_url && ahead.at(used).text == ":").unwrap_or(used);
    let run = &ahead.0[..used];
    let count = |test: &dyn Fn(&Piece<'_>) -> bool| run.iter().filter(|piece| test(piece)).count();
    let (digits, dots) = (count(&|piece| piece.shape == Shape::Digits), count(&|piece| piece.text == "."));
    let is_domain = dots > 0 && matches!(run[used - 1].text, "com" | "org" | "net" | "io" | "gov" | "edu");
    let is_code = match run[0].shape {
        // "A320", "ORD-1234" and "eu-west-1", but not "mid-2021" or "end.5"
        Shape::Letters => {
            let attached = run.windows(2).any(|pair| pair[0].shape == Shape::Letters && pair[1].shape == Shape::Digits);
            let is_amount = Unit::named(run[0].text).is_some() && run[0].text.len() == 3;
            let is_region = used == 5 && run[0].text.len() == 2 && digits == 1 && run[4].digits(1..=1).is_some();
            digits > 0 && !is_amount && (attached || dots == 0 && (run[0].capital || run[1].text == "_" || is_region))
        }
        // "1.2.3", "9f86d081", "34A" and "12-345-6789", but not "1.200.000", "5km" or "10x20"
        _ => {
            let is_version =
                dots >= 2 && used == 2 * dots + 1 && run[2..].iter().step_by(2).any(|part| part.text.len() != 3);
            let is_serial = digits >= 3 && used == 2 * digits - 1 && dots == 0 && run[used - 1].text.len() >= 4;
            let alternates = run
                .windows(2)
                .any(|pair| pair[0].shape == Shape::Letters && pair[0].text != "x" && pair[1].shape == Shape::Digits);
            let is_seat = used == 2 && run[1].capital && matches!(run[1].text, "a" | "d" | "e");
            is_version || is_serial || is_seat || alternates && dots == 0 || run[0].text.len() > 15
        }
    };
    (is_url || is_domain || is_code || count(&|piece| piece.text == "@") == 1).then_some(used)
}

/// The last nine digits of the phone number that starts here, which its spellings share, and how many pieces it takes.
pub(super) fn phone(before: &[Piece<'_>], ahead: Ahead<'_>) -> Option<(u32, usize)> {
    let continues = |piece: &&Piece<'_>| piece.shape == Shape::Digits || matches!(piece.text, "-" | "(" | ")");
    let run = ahead.0.iter().take(12).take_while(continues).enumerate();
    let groups: Vec<_> = run.filter(|(_, piece)| piece.shape == Shape::Digits).collect();
    let digits: String = groups.iter().map(|(_, piece)| piece.text).collect();
    let is_american = groups.iter().rev().take(3).map(|(_, piece)| piece.text.len()).eq([4, 3, 3]);
    let is_dialled = before.last().is_some_and(|sign| sign.text == "+") || digits.starts_with('0') && groups.len() > 1;
    let last = digits.get(digits.len().checked_sub(9)?..)?.parse().ok()?;
    (groups[0].0 == 0 && digits.len() <= 14 && (is_american || is_dialled))
        .then(|| (last, groups[groups.len() - 1].0 + 1))
}
