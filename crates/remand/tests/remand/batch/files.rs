use calamine::{Data, Reader, Xlsx};
use proptest::prelude::*;
use remand::Check;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
use serde_json::{Value, json};

use super::*;

/// Each row's task, or why it has none.
fn prompts(name: &str, contents: impl AsRef<[u8]>, prompt: &str) -> Result<Vec<String>, String> {
    prompts_of(name, contents, |batch| batch.prompt(prompt))
}

fn prompts_of(name: &str, contents: impl AsRef<[u8]>, set: impl FnOnce(Batch) -> Batch) -> Result<Vec<String>, String> {
    let folder = Folder::new();
    let batch = set(batch(Calls::default().shouting(), folder.write(name, contents)));
    let items = batch.preview(usize::MAX).map_err(|error| error.to_string())?.items;
    Ok(items.into_iter().map(|item| item.map_or_else(|why| why, |item| item.task)).collect())
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn files_as_people_save_them_give_the_same_prompts() {
    let saved: [(&str, Vec<u8>); 12] = [
        ("a.csv", "zip_code,text\n007,\"Zoë, hi\"\n1,\"a\n\"\"b\"\"\"\n".into()),
        ("a.csv", "\u{feff}Zip Code;TEXT\r\n007;Zoë, hi\r\n1;\"a\r\n\"\"b\"\"\"".into()),
        ("a.csv", "sep=;\rzip-code ; text\r007 ; Zoë, hi\r1; \"a\r\"\"b\"\"\"\r".into()),
        ("a.csv", "Texts, 2026\n\n,,\nzip_code,text,\n007,\"Zoë, hi\",\n,,\n\n1,\"a\n\"\"b\"\"\",\n,,\n".into()),
        ("a.CSV", "text|zip_code\nZoë, hi|007\n\"a\n\"\"b\"\"\"|1\n".into()),
        ("a.txt", utf16("zip_code\ttext\r\n007\tZoë, hi\r\n1\t\"a\n\"\"b\"\"\"\r\n")),
        ("a.tsv", "zip_code\ttext\n007\tZoë, hi\n1\t\"a\n\"\"b\"\"\"\n".into()),
        (
            "a.jsonl",
            "{\"zip_code\":\"007\",\"text\":\"Zo\\u00eb, hi\"}\r\n\n{\"Text\":\"a\\n\\\"b\\\"\",\"zip_code\":1}".into(),
        ),
        ("a.json", r#"[{"zip_code":"007","text":"Zoë, hi"}, {"zip_code":1,"text":"a\n\"b\""}]"#.into()),
        ("a.jsonl", utf16(r#" [{"zip_code":"007","text":"Zoë, hi"}, {"zip_code":1,"text":"a\n\"b\""}]"#)),
        (
            "a.json",
            "{\n \"zip_code\": \"007\",\n \"text\": \"Zoë, hi\"\n}\n{\"zip_code\":1,\"text\":\"a\\n\\\"b\\\"\"}".into(),
        ),
        ("a", "{\"zip_code\":\"007\",\"text\":\"Zoë, hi\"}\n{\"zip_code\":1,\"text\":\"a\\n\\\"b\\\"\"}\n".into()),
    ];
    for (name, contents) in saved {
        let read = prompts(name, &contents, "{zip_code}={text}");
        assert_eq!(read, Ok(vec!["007=Zoë, hi".into(), "1=a\n\"b\"".into()]), "{}", String::from_utf8_lossy(&contents));
    }
}

#[test]
fn one_column_keeps_its_commas_and_quotes() {
    let lines = "Well, text, and more\n\"Hi\" she said\n";
    assert_eq!(prompts("a.txt", lines, "{line}").unwrap().join("\n"), lines.trim_end());
    assert_eq!(prompts("a.csv", format!("text\n{lines}"), "{text}").unwrap().join("\n"), lines.trim_end());
}

#[test]
fn a_malformed_line_is_named_and_spoils_no_other() {
    let csv = b"id,text\n1,\"open\n2,b\n3,c,d\n4,d\n5,\n6\n7,\"g\"\n";
    let read = prompts("a.csv", csv, "{text}").unwrap();
    let expected = [
        "line 2: a quote",
        "b",
        "line 4: it has 3 cells",
        "d",
        "line 6: `text` is empty",
        "line 7: it has no `text`",
        "g",
    ];
    assert!(read.len() == 7 && read.iter().zip(expected).all(|(read, start)| read.starts_with(start)), "{read:#?}");

    let read =
        prompts("a.jsonl", "{\"text\": \"a\"\n\n{\"text\": 12345678901234567890123}\n{oops}\n", "{text}").unwrap();
    assert!(read[0].starts_with("line 1: it is not valid JSON") && read[2].starts_with("line 4:"), "{read:?}");
    assert_eq!(read[1], "12345678901234567890123");
}

#[test]
fn lines_that_each_leave_a_quote_open_are_read_in_one_pass() {
    let read = prompts("a.csv", format!("id,text\n{}2,b\n", "5\",\"6\n".repeat(50_000)), "{text}").unwrap();
    assert!(read[..50_000].iter().all(|why| why.contains("a quote is opened")));
    assert_eq!(read[50_000..], ["b"]);
}

#[test]
fn json_lines_may_be_lists() {
    assert_eq!(prompts("a.jsonl", "[\"a\", 1]\n[\"b\"]\n", "{text}").unwrap(), [r#"["a",1]"#, r#"["b"]"#]);
}

#[test]
fn an_unusable_input_is_refused_with_its_cause() {
    for (name, contents, prompt, cause) in [
        ("a.csv", &b"id,text\n1,a\n"[..], "{txet}", "did you mean `text`? The columns are `id`, `text`."),
        ("a.csv", b"id,text\n1,a\n", "Translate", "names no column"),
        ("a.csv", b"text,text\na,b\n", "{text}", "columns 1 and 2"),
        ("a.csv", b"id,text\n", "{text}", "no rows"),
        ("a.csv", b"t\0e\0x\0t\0\n\0", "{text}", "not UTF-8"),
        ("a.json", b"[{\"text\": \"a\"},\n{\"text\"}]", "{text}", "line 2"),
        ("a.json", b"// notes\n[\n\"a\"\n]", "{text}", "not valid JSON"),
        ("a.xls", b"\xd0\xcf\x11\xe0....", "{text}", ".xlsx"),
        ("a.xlsx", b"PK\x03\x04....", "{text}", "workbook"),
    ] {
        let error = prompts(name, contents, prompt).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_very_wide_table_with_one_name_for_all_its_columns_is_read() {
    let csv = format!("text{}\nx{}\n", ",a".repeat(16_000), ",1".repeat(16_000));
    assert_eq!(prompts("a.csv", csv, "{text}"), Ok(vec!["x".into()]));
}

#[test]
fn a_workbook_reads_as_a_clean_csv_would() {
    let mut book = Workbook::new();
    book.add_worksheet().write(0, 0, "Read me first").unwrap();
    let sheet = book.add_worksheet();
    sheet.write(0, 1, "Orders").unwrap().write(2, 1, " Value ").unwrap().write(2, 2, "note").unwrap();
    let numbers =
        [(7.0, "000"), (0.1 + 0.2, "General"), (0.155, "0%"), (12.5, "#,##0.00"), (4e15, "0"), (0.75, "h:mm")];
    for (row, (number, format)) in (4..).zip(numbers) {
        sheet.write_with_format(row, 1, number, &Format::new().set_num_format(format)).unwrap();
    }
    let date = ExcelDateTime::from_ymd(2026, 3, 4).unwrap();
    sheet.write_with_format(20, 1, &date, &Format::new().set_num_format("d/m/yy")).unwrap();
    let read = prompts("a.xlsx", book.save_to_buffer().unwrap(), "{value}").unwrap();
    assert_eq!(read, ["007", "0.3", "15.5%", "12.50", "4000000000000000", "18:00:00", "2026-03-04"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::with_cases(200) })]

    #[test]
    fn whatever_a_csv_writer_writes_is_read_back(cells in prop::collection::vec("x[a,;\"\n\t|é ]{0,8}x", 1..40), separator in prop::sample::select(b",;\t".to_vec())) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["text", "more"]).unwrap();
        cells.iter().for_each(|cell| writer.write_record([cell, cell]).unwrap());
        prop_assert_eq!(prompts_of("a.csv", writer.into_inner().unwrap(), |batch| batch.prompt("{more}").quoting(true)), Ok(cells));
    }

    #[test]
    fn no_file_causes_a_panic(text in "[a,;\"\n\r\t{}\\[\\]:é ]{0,60}", name in prop::sample::select(vec!["a.csv", "a.json", "a"])) {
        if let Ok(read) = prompts(name, &text, "{a}") {
            prop_assert!(read.len() <= text.len());
        }
    }
}

#[tokio::test]
async fn every_form_of_output_keeps_order_and_keeps_formulas_text() {
    let folder = Folder::new();
    let input = folder.write("in.csv", "text,status\n=1+1,-5\n\"open,\n");
    let schema = json!({"type": "object", "properties": {"echo": {}, "size": {}}});
    let calls = Calls::default();
    for out in ["out.jsonl", "out.json", "out.csv", "out.xlsx"] {
        let agent = calls.agent(|brief| Ok(json!({"echo": brief.task, "size": 4}).to_string()));
        let batch = batch(agent.checks(Check::json_schema(schema.clone())), &input).prompt("{text}");
        run(batch.out(folder.path(out)).state(folder.path("state"))).await;
    }
    assert_eq!(calls.take().len(), 1);

    let lines: Vec<Value> = folder.read("out.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(json!(lines), folder.read("out.json").parse::<Value>().unwrap());
    assert_eq!((&lines[0]["input"], &lines[1]["status"]), (&json!({"text": "=1+1", "status": "-5"}), &json!("failed")));
    let csv = folder.read("out.csv");
    let expected = "text,status,row,status_2,output,reasons,calls,echo,size\n'=1+1,-5,1,accepted,";
    assert!(csv.starts_with(expected) && csv.contains(",,1,'=1+1,4\n"), "{csv}");

    let mut book: Xlsx<_> = calamine::open_workbook(folder.path("out.xlsx")).unwrap();
    let cells = book.worksheet_range("Results").unwrap();
    assert_eq!((&cells[(1, 0)], &cells[(1, 8)]), (&Data::String("=1+1".into()), &Data::Float(4.0)));
    assert!(book.worksheet_formula("Results").unwrap().is_empty());
}

#[tokio::test]
async fn only_the_batchs_own_output_is_replaced() {
    let (folder, calls) = (Folder::new(), Calls::default());
    let input = folder.write("in.csv", "text\na\n");
    let to = |out: &str| batch(calls.shouting(), &input).out(folder.path(out));
    assert!(refusal(to("./in.csv")).await.contains("three files"));
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&input, folder.path("link.csv")).unwrap();
        assert!(refusal(to("link.csv")).await.contains("three files"));
    }
    folder.write("notes.csv", "mine");
    assert!(refusal(to("notes.csv").restart(true)).await.contains("did not write"));
    assert!(calls.take().is_empty() && !folder.path("notes.csv.state").exists());

    run(to("out.csv")).await;
    run(to("out.csv")).await;
    folder.write("out.csv", "corrected by hand");
    assert!(refusal(to("out.csv")).await.contains("has been changed"));
    assert_eq!([folder.read("notes.csv"), folder.read("out.csv")], ["mine", "corrected by hand"]);
}
