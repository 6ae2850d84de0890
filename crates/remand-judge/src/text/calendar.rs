//! Dates and times of day, in their usual spellings.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::numeral::small;
use super::piece::{Ahead, Piece, Shape};
use super::unit::Unit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Date {
    pub month: u8,
    /// 0 if only the month is given.
    pub day: u8,
    /// 0 if not given. It becomes a number of its own, since evidence often gives it elsewhere.
    pub year: u16,
    /// Day and month could be the other way round, as in 03/04/2021.
    pub ambiguous: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Time {
    /// Since midnight.
    pub minutes: u16,
    /// It could be twelve hours later.
    pub ambiguous: bool,
}

impl Date {
    pub(crate) fn reports(&self, fact: &Self) -> bool {
        self.month == fact.month && (self.day == 0 || self.day == fact.day)
            || (self.ambiguous || fact.ambiguous) && self.month == fact.day && [0, fact.month].contains(&self.day)
    }

    /// A date with no year has that of the other, or is in a common year.
    pub(crate) fn days_until(&self, later: &Self) -> Option<i32> {
        let year = [self.year, later.year].into_iter().find(|year| *year > 0).unwrap_or(2001);
        let civil = |date: &Self| Self { year: if date.year > 0 { date.year } else { year }, ..*date }.civil();
        // "January 12" after a day in November is in the next year.
        let days = civil(self)?.until(civil(later)?).ok()?.get_days();
        Some(if later.year == 0 && days < 0 { days + 365 } else { days })
    }

    fn civil(&self) -> Option<jiff::civil::Date> {
        jiff::civil::Date::new(self.year as i16, self.month as i8, self.day as i8).ok()
    }

    /// From 1 for Monday.
    pub(crate) fn weekday(&self) -> Option<u8> {
        let date = self.civil()?;
        (self.year > 0).then(|| date.weekday().to_monday_one_offset() as u8)
    }
}

impl Time {
    pub(crate) fn reports(&self, fact: &Self) -> bool {
        let period = if self.ambiguous || fact.ambiguous { 720 } else { 1440 };
        self.minutes % period == fact.minutes % period
    }
}

const MONTHS: &str = "january jan januar janvier enero gennaio;february feb februar février febrero febbraio;\
    march mar märz mars marzo;april apr avril abril aprile;may mai mayo maggio;june jun juni juin junio giugno;\
    july jul juli juillet julio luglio;august aug août agosto;september sep sept septembre septiembre settembre;\
    october oct oktober octobre octubre ottobre;november nov novembre noviembre;\
    december dec dezember décembre diciembre dicembre";
const WEEKDAYS: &str = "monday mondays mon montag lundi lunes;tuesday tuesdays tue tues dienstag mardi martes;\
    wednesday wednesdays wed mittwoch mercredi miércoles;thursday thursdays thu thurs donnerstag jeudi jueves;\
    friday fridays fri freitag vendredi viernes;saturday saturdays samstag samedi sábado;\
    sunday sundays sonntag dimanche domingo";

static MONTH: LazyLock<HashMap<&str, u8>> = LazyLock::new(|| numbered(MONTHS));
/// From 1 for Monday.
pub(super) static WEEKDAY: LazyLock<HashMap<&str, u8>> = LazyLock::new(|| numbered(WEEKDAYS));

fn numbered(names: &'static str) -> HashMap<&'static str, u8> {
    names.split(';').zip(1..).flat_map(|(names, number)| names.split(' ').map(move |name| (name, number))).collect()
}

/// Reads a date, and says how many pieces it took.
pub(super) fn date(before: &[Piece<'_>], ahead: Ahead<'_>, opens_sentence: bool) -> Option<(Date, usize)> {
    let named = || day_first(ahead).or_else(|| month_first(ahead, opens_sentence));
    in_digits(ahead).or_else(named).or_else(|| in_range(before, ahead))
}

/// The day that borrows its month from the other end of a range: "6 to 17 October", "October 6-17".
fn in_range(before: &[Piece<'_>], ahead: Ahead<'_>) -> Option<(Date, usize)> {
    let links = |piece: &Piece<'_>| matches!(piece.text, "to" | "-" | "–");
    let (own, used) = day(ahead).filter(|_| ahead.at(0).shape == Shape::Digits)?;
    let later = || day_first(ahead.skip(used + 1)).filter(|(last, _)| links(&ahead.at(used)) && last.day > own);
    let earlier = || {
        let start = before.last_chunk::<3>().filter(|start| links(&start[2]))?;
        let is_counted = ahead.at(used).shape == Shape::Letters && Unit::named(ahead.at(used).text).is_some();
        month_first(Ahead(start), false)
            .filter(|(first, _)| (1..own).contains(&first.day) && !is_counted && time(ahead).is_none())
    };
    let (other, _) = later().or_else(earlier)?;
    let (year, more) = year(ahead.skip(used));
    Some((Date { day: own, year, ..other }, used + more))
}

fn in_digits(ahead: Ahead<'_>) -> Option<(Date, usize)> {
    let (first, second) = (ahead.at(0).digits(1..=4)?, ahead.at(2).digits(1..=2)?);
    let mark = ahead.at(1).text;
    let chinese = mark == "年" && ahead.at(3).text == "月";
    let joined = ahead.joins(1, &["-", "/", "."]) && ahead.joins(3, &[mark]) && !ahead.joins(5, &[mark]);
    let third = ahead.at(4).digits(1..=4).filter(|_| chinese || joined)?;
    let (year, month, day, ambiguous) = match (ahead.at(0).text.len(), ahead.at(4).text.len()) {
        (4, 1 | 2) => (first, second, third, false),
        (1 | 2, length) if length == 4 || length == 2 && mark == "/" => {
            let year = if length == 4 { third } else { third + if third < 70 { 2000 } else { 1900 } };
            let day_leads = first > 12 || mark == ".";
            let (month, day) = if day_leads { (second, first) } else { (first, second) };
            (year, month, day, !day_leads && second <= 12)
        }
        _ => return None,
    };
    let date = Date { month: month as u8, day: day as u8, year, ambiguous };
    ((1..=12).contains(&month) && (1..=31).contains(&day)).then_some((date, 5))
}

fn day(ahead: Ahead<'_>) -> Option<(u8, usize)> {
    if let Some((day, true)) = small(ahead.at(0).text) {
        return Some((day, 1));
    }
    let day = ahead.at(0).digits(1..=2).filter(|day| (1..=31).contains(day))?;
    let goes_on = ahead.joins(1, &[":", "."]) && ahead.at(2).shape == Shape::Digits || ahead.at(1).text == "%";
    let suffix = ahead.at(1).glued && matches!(ahead.at(1).text, "st" | "nd" | "rd" | "th" | "er");
    (!goes_on).then_some((day as u8, 1 + usize::from(suffix)))
}

/// The year that follows, if one does, and how many pieces it took.
fn year(ahead: Ahead<'_>) -> (u16, usize) {
    let link = usize::from(matches!(ahead.at(0).text, "," | "de" | "of" | "-" | "/"));
    ahead.at(link).digits(4..=4).filter(|year| (1000..2200).contains(year)).map_or((0, 0), |year| (year, link + 1))
}

/// The month, and 2 if it is shortened with a dot that is not a sentence's end.
fn named_month(ahead: Ahead<'_>) -> Option<(u8, usize)> {
    let month = *MONTH.get(ahead.at(0).text)?;
    Some((month, 1 + usize::from(ahead.at(1).text == "." && ahead.at(2).shape == Shape::Digits)))
}

fn day_first(ahead: Ahead<'_>) -> Option<(Date, usize)> {
    let (day, mut used) = day(ahead)?;
    used += usize::from(matches!(ahead.at(used).text, "of" | "de" | "." | "-" | "/"));
    let (month, length) = named_month(ahead.skip(used))?;
    let is_verb = matches!(ahead.at(used).text, "may" | "march") && !ahead.at(used).capital;
    // "28-Nov-26"
    let short = ahead.at(used + 2).digits(2..=2).filter(|_| ahead.at(1).text == "-" && ahead.joins(used + 1, &["-"]));
    let (year, more) = short.map_or_else(|| year(ahead.skip(used + length)), |year| (2000 + year, 2));
    (!is_verb || year > 0).then_some((Date { month, day, year, ambiguous: false }, used + length + more))
}

fn month_first(ahead: Ahead<'_>, opens_sentence: bool) -> Option<(Date, usize)> {
    let (month, mut used) = named_month(ahead)?;
    let article = usize::from(ahead.at(used).text == "the");
    let (day, length) = day(ahead.skip(used + article)).map_or((0, 0), |(day, length)| (day, length + article));
    used += length;
    let (year, more) = year(ahead.skip(used));
    let piece = ahead.at(0);
    // "May" and "March" open sentences as verbs, and "Jan" is a name.
    let alone = if matches!(piece.text, "may" | "march") {
        !opens_sentence
    } else {
        piece.text.len() > 3 && piece.text != "mars"
    };
    let is_month = year > 0 || piece.capital && (alone || day > 0);
    is_month.then_some((Date { month, day, year, ambiguous: false }, used + more))
}

/// Reads a time of day, and says how many pieces it took.
pub(super) fn time(ahead: Ahead<'_>) -> Option<(Time, usize)> {
    let hour = match ahead.at(0).text {
        "noon" | "midday" => return Some((Time { minutes: 720, ambiguous: false }, 1)),
        "midnight" => return Some((Time { minutes: 0, ambiguous: false }, 1)),
        word => ahead.at(0).digits(1..=2).or_else(|| small(word).map(|(hour, _)| hour.into()))?,
    };
    let minutes = ahead.at(2).digits(2..=2).or((ahead.at(2).text == "0").then_some(0));
    let minutes = minutes.filter(|minutes| *minutes < 60 && ahead.joins(1, &[":", "."]));
    let mut used = if minutes.is_some() { 3 } else { 1 };
    if minutes.is_some() && ahead.joins(3, &[":"]) && ahead.at(4).digits(2..=2).is_some() {
        used += 2;
    }
    let (afternoon, length) = match [ahead.at(used).text, ahead.at(used + 1).text, ahead.at(used + 2).text] {
        [half @ ("am" | "pm"), ..] => (Some(half == "pm"), 1),
        [half @ ("a" | "p"), ".", "m"] => (Some(half == "p"), 3),
        ["o", "'" | "’", "clock"] => (None, 3),
        ["uhr", ..] => (None, 1),
        _ if minutes.is_some() && ahead.at(1).text == ":" => (None, 0),
        _ => return None,
    };
    let ambiguous = afternoon.is_none() && (1..=12).contains(&hour) && !ahead.at(0).text.starts_with('0');
    let hour_of_day = afternoon.filter(|_| hour <= 12).map_or(hour, |late| hour % 12 + 12 * u16::from(late));
    (hour <= 24).then(|| (Time { minutes: hour_of_day * 60 + minutes.unwrap_or(0), ambiguous }, used + length))
}
