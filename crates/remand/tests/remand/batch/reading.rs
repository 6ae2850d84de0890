//! Files that could be misread: each is read as a person sees it, or refused with the fix.

use std::convert::identity;

use proptest::prelude::*;
use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet};

use super::*;

/// What a batch makes of a file.
#[derive(Debug)]
struct Read {
    /// Each row's task, or why it has none.
    tasks: Vec<String>,
    notes: String,
}

fn read(name: &str, contents: impl AsRef<[u8]>, set: impl FnOnce(Batch) -> Batch) -> Result<Read, String> {
    let (folder, notes) = (Folder::new(), Arc::new(Mutex::new(String::new())));
    let noted = notes.clone();
    let batch = set(batch(Calls::default().shouting(), folder.write(name, contents)));
    let preview = batch.on_note(move |note| *noted.lock().unwrap() += note).preview(usize::MAX);
    let items = preview.map_err(|error| error.to_string())?.items;
    let tasks = items.into_iter().map(|item| item.map_or_else(identity, |item| item.task)).collect();
    Ok(Read { tasks, notes: notes.lock().unwrap().clone() })
}

fn prompt(prompt: &str) -> impl FnOnce(Batch) -> Batch {
    move |batch| batch.prompt(prompt)
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn workbook(fill: impl FnOnce(&mut Worksheet)) -> Vec<u8> {
    let mut book = Workbook::new();
    fill(book.add_worksheet());
    book.save_to_buffer().unwrap()
}

#[test]
fn stray_quotes_never_join_rows_silently() {
    let tsv = "id\ttext\n1\t\"Best buy\n2\tA cable\n3\tA screen of 27\"\n";
    let error = read("a.tsv", tsv, prompt("{text}")).unwrap_err();
    assert_says(&error, &["line 2", "`\"Best buy`", "line 4", "--quoting false"]);
    let quoting = |quoting| read("a.tsv", tsv, |batch| batch.prompt("{text}").quoting(quoting)).unwrap().tasks;
    assert_eq!(quoting(false), ["\"Best buy", "A cable", "A screen of 27\""]);
    assert_eq!(quoting(true), ["Best buy\n2\tA cable\n3\tA screen of 27"]);

    assert_says(&read("a.tsv", "a\tb\n\"x\t27\"\n", prompt("{a}")).unwrap_err(), &["line 2", "--quoting"]);
    // CSV has rules, by which this is one cell.
    let csv = read("a.csv", tsv.replace('\t', ","), prompt("{text}")).unwrap();
    assert_says(&csv.notes, &["line 2", "line 4", "--quoting false"]);
}

#[test]
fn a_list_with_no_header_keeps_its_first_row() {
    let questions = ["Tell me, what is Rust?", "Who made it?", "Why, and when?"];
    let sheet = workbook(|sheet| _ = sheet.write_column(0, 0, questions).unwrap());
    for (name, contents) in [("a.csv", questions.join("\n").into_bytes()), ("a.xlsx", sheet)] {
        assert_says(&read(name, &contents, identity).unwrap_err(), &[" 1, `Tell me, what is Rust?`", "--header 0"]);
        assert_says(&read(name, &contents, prompt("{text}")).unwrap_err(), &["unknown column", "--header 0"]);
        assert_eq!(read(name, &contents, |batch| batch.header(0)).unwrap().tasks, questions);
        assert_eq!(read(name, &contents, |batch| batch.header(0).prompt("{text}")).unwrap().tasks, questions);
    }
    assert_says(&read("a.csv", "apple\npear\n", identity).unwrap().notes, &["`apple`", "--header 0"]);
    let pairs = read("a.csv", "1,a\n2,b\n", |batch| batch.header(0).prompt("{column 2}"));
    assert_eq!(pairs.unwrap().tasks, ["a", "b"]);
}

#[test]
fn a_row_of_data_is_not_taken_for_the_header() {
    for csv in ["id,kind\n1,image\n2,text\n3,video\n", "kind\nimage\ntext\nvideo\n", ",kind\n1,\n2,text\n3,video\n"] {
        assert_says(&read("a.csv", csv, prompt("{text}")).unwrap_err(), &["line 3", "line 1", "--header 3"]);
    }
    let facts = "Exported by,Ann\nid,text\n1,a\n";
    assert_eq!(read("a.csv", facts, |batch| batch.prompt("{text}").header(2)).unwrap().tasks, ["a"]);
    let spaced = facts.replace("Ann\n", "Ann\n\n");
    assert_eq!(read("a.csv", &spaced, prompt("{text}")).unwrap().tasks, ["a"]);
    assert_says(&read("a.csv", &spaced, |batch| batch.header(2)).unwrap_err(), &["line 2 is empty"]);
}

#[test]
fn a_number_reads_as_its_format_shows_it() {
    const PHONE: &str = r"[<=9999999]###\-####;\(###\)\ ###\-####";
    const ACCOUNTING: &str = r#"_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)"#;
    let cases = [
        (21_341_234.0, r"00000\-0000", "02134-1234"),
        (12_345_678.0, "000-00-0000", "012-34-5678"),
        (5_551_234.0, PHONE, "555-1234"),
        (6_175_551_234.0, PHONE, "(617) 555-1234"),
        (612_345_678.0, r"0#\ ##\ ##\ ##\ ##", "06 12 34 56 78"),
        (0.255, r"0.0\ %", "25.5 %"),
        (25.5, r#"0.0" %""#, "25.5 %"),
        (-0.05, "+0%;-0%", "-5%"),
        (1234.567, r"#,##0.00\ [$€-407]", "1234.567 €"),
        (-12.5, ACCOUNTING, "-$12.50"),
        (0.0, ACCOUNTING, "$0.00"),
        (5.0, "Fr. 0.00", "Fr. 5.00"),
        (-3.0, "0;[Red]0", "-3"),
        (42.0, r#""INV-"0000"#, "INV-0042"),
        (2.5, r#"General" kg""#, "2.5 kg"),
        (1.0, r#""Yes";;"No""#, "Yes"),
        (0.5, "#.##", "0.5"),
        (1_250_000.0, r#"0.0,,"M""#, "1250000"),
        (1234.5, "0.00E+00", "1234.5"),
        (1.5, "# ?/?", "1.5"),
        (7.0, "@", "7"),
    ];
    let book = workbook(|sheet| {
        sheet.write(0, 0, "value").unwrap();
        for (row, (number, format, _)) in (1..).zip(cases) {
            sheet.write_with_format(row, 0, number, &Format::new().set_num_format(format)).unwrap();
        }
    });
    assert_eq!(read("a.xlsx", book, prompt("{value}")).unwrap().tasks, cases.map(|(.., shown)| shown));
}

#[test]
fn a_merged_value_is_in_each_of_its_cells() {
    let book = workbook(|sheet| {
        let plain = Format::new();
        sheet.merge_range(0, 0, 0, 3, "Offices", &plain).unwrap();
        sheet.write_row(1, 0, ["region", "city"]).unwrap().merge_range(1, 2, 1, 3, "note", &plain).unwrap();
        sheet.merge_range(2, 0, 3, 0, "Europe", &plain).unwrap().write_column(2, 1, ["Oslo", "Rome", "Lima"]).unwrap();
        sheet.merge_range(5, 1, 5, 2, "closed", &plain).unwrap();
    });
    let tasks = read("a.xlsx", book, prompt("{region}/{city}/{note}")).unwrap().tasks;
    assert_eq!(tasks, ["Europe/Oslo/", "Europe/Rome/", "/Lima/", "/closed/closed"]);
}

#[test]
fn a_formula_with_no_stored_value_fails_the_rows_that_use_it() {
    let book = |results: [&str; 2]| {
        workbook(|sheet| {
            sheet.write_row(0, 0, ["item", "total"]).unwrap().write_column(1, 0, ["a", "b"]).unwrap();
            sheet.write_column(1, 1, results.map(|result| Formula::new("=C1*2").set_result(result))).unwrap();
        })
    };
    // This library stores 0 for a result that it is not given.
    let fresh = book(["", ""]);
    let used = read("a.xlsx", &fresh, prompt("{item} {total}")).unwrap();
    assert_says(&used.tasks[1], &["row 3: `total` is a formula", "save it"]);
    assert_says(&read("a.xlsx", &fresh, identity).unwrap().tasks[0], &["row 2: `total` is a formula"]);
    let unused = read("a.xlsx", &fresh, prompt("{item}")).unwrap();
    assert_eq!(unused.tasks, ["a", "b"]);
    assert_says(&unused.notes, &["no stored value", "row 2"]);
    assert_eq!(read("a.xlsx", book(["0", "4"]), prompt("{total}")).unwrap().tasks, ["0", "4"]);
}

#[tokio::test]
async fn another_encoding_is_refused_unless_it_is_named() {
    let (folder, calls) = (Folder::new(), Calls::default());
    let input = folder.write("in.csv", b"text,name\na,Ann\nb,Jos\xe9\n");
    let plain = || batch(calls.shouting(), &input).prompt("{text}").out(folder.path("out.csv"));
    assert_says(&refusal(plain()).await, &["line 3", "b,Jos", "--encoding windows-1252"]);
    assert_says(&refusal(plain().encoding("ansi")).await, &["unknown encoding `ansi`"]);
    assert!(calls.take().is_empty() && !folder.path("out.csv").exists() && !folder.path("out.csv.state").exists());
    run(plain().encoding("windows-1252")).await;
    assert_says(&folder.read("out.csv"), &["\u{feff}text,name", "b,José,2,accepted"]);

    assert_eq!(read("a.txt", "\u{feff}José", |batch| batch.encoding("latin1")).unwrap().tasks, ["José"]);
    assert_says(&read("a.json", b"[\n\"Jos\xe9\"]", identity).unwrap_err(), &["line 2", "--encoding"]);
}

#[test]
fn json_reads_as_python_and_javascript_write_it() {
    let row = r#"{"text": "NaN \"NaN\ud83d", "n": NaN, "list": [-Infinity, -1, "\ude00"]}"#;
    let expected = "{\"text\":\"NaN \\\"NaN\u{fffd}\",\"n\":null,\"list\":[\"-Infinity\",-1,\"\\ufffd\"]}";
    // Enough rows for a word to lie across the end of a buffer.
    let rows = vec![row; 2000];
    for (name, contents) in [("a.jsonl", rows.join("\n")), ("a.json", format!("[{}]", rows.join(", ")))] {
        assert_eq!(read(name, contents, identity).unwrap().tasks, vec![expected; 2000]);
    }
    assert_eq!(read("a.jsonl", "{\"text\": NaN}", identity).unwrap().tasks, ["line 1: `text` is empty"]);
    assert_says(&read("a.jsonl", "{\"text\": NaNa}", identity).unwrap().tasks[0], &["not valid JSON"]);
}

#[test]
fn other_formats_are_refused_by_name() {
    for (contents, format) in [(&b"%PDF-1.7\n"[..], "PDF"), (b"\x1f\x8b\x08", "gzip"), (br"{\rtf1 Hi}", "RTF")] {
        assert_says(&read("a", contents, identity).unwrap_err(), &[format]);
    }
    let page = "<!DOCTYPE html>\n<p>Sign in</p>";
    assert_says(&read("orders.csv", page, identity).unwrap_err(), &["web page"]);
    assert_eq!(read("page.txt", page, identity).unwrap().tasks.len(), 2);
}

#[tokio::test]
async fn a_trial_does_not_cut_a_finished_output() {
    for out in ["out.jsonl", "out.json", "out.csv", "out.tsv", "out.xlsx"] {
        let (folder, calls) = (Folder::new(), Calls::default());
        let five = || batch(calls.shouting(), numbered(5)).out(folder.path(out));
        for limit in [3, 3, 4, 5, 9] {
            run(five().limit(limit)).await;
        }
        let finished = std::fs::read(folder.path(out)).unwrap();
        assert_says(&refusal(five().limit(4)).await, &["more than 4 rows", "--restart"]);
        assert_eq!((std::fs::read(folder.path(out)).unwrap(), calls.take().len()), (finished, 5));
        assert_eq!(run(five().limit(3).restart(true)).await.summary.counts.total, 3);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::with_cases(200) })]

    #[test]
    fn a_tsv_without_quoting_loses_no_row(cells in prop::collection::vec(["\"?x[a\" ]{0,3}x\"?"; 2], 1..8)) {
        let rows: Vec<_> = cells.iter().map(|row| row.join("\t")).collect();
        let tsv = format!("a\tb\n{}\n", rows.join("\n"));
        prop_assert_eq!(&read("a.tsv", &tsv, |batch| batch.prompt("{a}\t{b}").quoting(false)).unwrap().tasks, &rows);
        match read("a.tsv", &tsv, prompt("{a}{b}")) {
            Ok(read) => prop_assert_eq!(read.tasks.len(), rows.len()),
            Err(error) => prop_assert!(error.contains("--quoting false"), "{error}"),
        }
    }

    #[test]
    fn no_cell_of_data_stands_in_for_a_missing_column(cells in prop::collection::vec(["text|1|b|"; 2], 1..8)) {
        let rows: Vec<_> = cells.iter().map(|[a, b]| format!("x,{a},{b}\n")).collect();
        let read = read("a.csv", format!("id,kind,note\n{}", rows.concat()), prompt("{text}"));
        prop_assert!(read.is_err(), "{read:?}");
    }
}

#[test]
fn no_format_loses_a_digit() {
    let mut random = fastrand::Rng::with_seed(7);
    let pieces =
        ["0", "#", "?", ".", ",", "%", ";", "\\-", "\"é\"", "_)", "* ", "[Red]", "[>5]", "[$€-407]", "E+", "/"];
    let formats: Vec<String> = (0..500)
        .map(|_| (0..random.usize(0..8)).filter_map(|_| random.choice(pieces)).fold("0".to_owned(), |all, it| all + it))
        .collect();
    let book = workbook(|sheet| {
        sheet.write(0, 0, "value").unwrap();
        for (row, format) in (1..).zip(&formats) {
            sheet.write_with_format(row, 0, 1234.567, &Format::new().set_num_format(format)).unwrap();
        }
    });
    let tasks = read("a.xlsx", book, prompt("{value}")).unwrap().tasks;
    assert_eq!(tasks.len(), formats.len());
    // A later section may be a word alone, which is what the sheet shows.
    for (shown, format) in tasks.iter().zip(&formats).filter(|(shown, _)| shown.contains(|c: char| c.is_ascii_digit()))
    {
        let digits: String = shown.chars().filter(char::is_ascii_digit).collect();
        assert_eq!(digits.trim_matches('0'), "1234567", "{format} gave {shown}");
    }
}
