//! Seeded random inputs: nothing panics, and what must hold for every input does.

use fastrand::Rng;
use remand_judge::{Case, Check, Error, Evidence, Judge, Options, Progress, limits};
use serde_json::json;

use crate::{begin, case, done, grounded, lexical};

const SCRAPS: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    "\"",
    "'",
    "\\",
    "\\u00e9",
    ":",
    ",",
    ";",
    ".",
    "-",
    "−",
    "/",
    "|",
    "*",
    "#",
    "?",
    "```",
    "```json\n",
    "\n",
    "\r\n",
    "\t",
    " ",
    " ",
    " ",
    " ",
    " ",
    " ",
    "0",
    "1",
    "04",
    "12",
    "31",
    "000",
    "2021",
    "1e308",
    "1e999",
    "99999999999999999999",
    "$",
    "€",
    "%",
    "°",
    "k",
    "m",
    "th",
    "pm",
    "May",
    "march",
    "Friday",
    "half",
    "a",
    "one",
    "twenty",
    "hundred",
    "million",
    "and",
    "or",
    "not",
    "n't",
    "no",
    "from",
    "to",
    "by",
    "of",
    "total",
    "about",
    "over",
    "Ann",
    "U.S.",
    "paid",
    "rose",
    "It",
    "hello",
    "I don’t know",
    "http://",
    "www",
    "@",
    "_",
    "true",
    "None",
    "\"a\": ",
    "{\"a\": 1}",
    "a,b\n1,2\n",
    "İ",
    "ß",
    "é",
    "\u{301}",
    "年",
    "月",
    "。",
    "“",
    "”",
    "😀",
    "\u{feff}",
    "\0",
    "<think>",
    "sk-",
    "state: CA",
];

fn scraps(random: &mut Rng, most: usize) -> String {
    (0..random.usize(0..most)).map(|_| SCRAPS[random.usize(..SCRAPS.len())]).collect()
}

#[test]
fn any_text_gets_a_sound_verdict() {
    for seed in 0..4_000 {
        let mut random = Rng::with_seed(seed);
        let (output, task) = (scraps(&mut random, 30), scraps(&mut random, 8));
        let evidence = scraps(&mut random, 40) + if random.bool() { &output } else { "" };
        let progress = match begin(&[], Options::default(), Case { task, ..case(&output, &[&evidence]) }) {
            Progress::Scores(needs) => needs.resume(&[random.f32(), f32::NAN, 2.0][..random.usize(..4)]),
            settled => settled,
        };
        let verdict = done(progress).verdict;
        assert!((0.0..=1.0).contains(&verdict.score), "seed {seed}");
        assert_eq!(verdict.passed(), verdict.reasons.is_empty(), "seed {seed}");
        assert_eq!(verdict.passed(), verdict.score >= 0.5, "seed {seed}");
        for finding in verdict.findings {
            assert!(finding.start <= finding.end && finding.end <= Some(output.chars().count()), "seed {seed}");
        }
    }
}

#[test]
fn what_is_extracted_is_json_from_the_draft() {
    let checks = [Check::json(), Check::not_contains("ß"), Check::no_secrets()];
    let judge = Judge::new(&checks, lexical()).unwrap();
    let mut extracted = 0;
    for seed in 0..10_000 {
        let draft = scraps(&mut Rng::with_seed(seed), 20);
        let judged = done(judge.begin(case(&draft, &[])).unwrap());
        if judged.verdict.passed() {
            assert!(
                draft.contains(&judged.output) && serde_json::from_str::<serde_json::Value>(&judged.output).is_ok()
            );
            extracted += 1;
        }
    }
    assert!(extracted > 100);
}

#[test]
fn any_path_is_refused_or_gives_a_verdict() {
    let draft = json!({"a": [1, {"a": [1e308, "1e999", 79228162514264337593543950335.0]}], "1": null}).to_string();
    for seed in 0..2_000 {
        let mut random = Rng::with_seed(seed);
        let mut step = || ["a", "*", "0", "1", "", "-1", "é", "99999999999999999999"][random.usize(..8)];
        let path = [step(), step(), step(), step()][..=seed as usize % 4].join(".");
        match Judge::new(&[Check::sum([&path, &path], "a.0"), Check::required_fields([&path])], lexical()) {
            Ok(judge) => {
                assert!(!done(judge.begin(case(&draft, &[])).unwrap()).verdict.passed(), "{path}")
            }
            Err(error) => assert!(error.to_string().contains("is not a path"), "{error}"),
        }
    }
}

#[test]
fn a_number_or_date_is_known_in_each_spelling_and_told_from_its_neighbour() {
    const MONTHS: [&str; 12] = [
        "January",
        "February",
        "March",
        "April",
        "May",
        "June",
        "July",
        "August",
        "September",
        "October",
        "November",
        "December",
    ];
    let amount = |spelling: usize, n: usize| match spelling {
        0 => format!("{}", n * 100),
        1 => format!("{},{}00", n / 10, n % 10),
        2 => format!("{}.{}k", n / 10, n % 10),
        _ => format!("{}.{} thousand", n / 10, n % 10),
    };
    let date = |spelling: usize, n: usize| {
        let (day, month, year) = (n % 28 + 1, n / 28 % 12, 1990 + n / 336);
        match spelling {
            0 => format!("{year}-{:02}-{day:02}", month + 1),
            1 => format!("{} {day}, {year}", MONTHS[month]),
            2 => format!("{day} {} {year}", &MONTHS[month][..3]),
            _ => format!("{day}.{}.{year}", month + 1),
        }
    };
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (n, ours, theirs) = (random.usize(22..9_990), random.usize(..4), random.usize(..4));
        for (words, spell) in
            [("The depot holds", &amount as &dyn Fn(usize, usize) -> String), ("The depot opened on", &date)]
        {
            let evidence = format!("{words} {}.", spell(theirs, n));
            let [same, next] = [n, n + 1].map(|n| format!("{words} {}.", spell(ours, n)));
            assert!(grounded(&same, &[&evidence]).passed(), "{same} / {evidence}");
            assert!(!grounded(&next, &[&evidence]).passed(), "{next} / {evidence}");
        }
    }
}

#[test]
fn oversized_input_is_refused() {
    assert!(matches!(Evidence::new(vec!["x".repeat(limits::EVIDENCE_BYTES + 1)]), Err(Error::TooLarge { .. })));
    let judge = Judge::new(&[], lexical()).unwrap();
    let many = json!((0..=limits::CLAIMS).collect::<Vec<_>>()).to_string();
    for output in ["x".repeat(limits::OUTPUT_BYTES + 1), many] {
        assert!(matches!(judge.begin(case(&output, &["x"])), Err(Error::TooLarge { .. })));
    }
}
