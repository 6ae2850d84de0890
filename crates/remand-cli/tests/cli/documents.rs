//! Files of evidence and of requests, as other programs save them.

use std::io::{Cursor, Write};

use remand_mock::Reply;
use serde_json::json;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::support::{Finish, Home, mock};

fn zipped(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in parts {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(contents.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Compares the evidence that the model is shown.
fn assert_reads_as(name: &str, contents: impl AsRef<[u8]>, expected: &str) {
    let (home, mock) = (Home::new(), mock([Reply::text("I don't know.")]));
    home.write(name, contents);
    home.remand_on(&mock, &["run", "--grounding", "lexical", "--evidence-file", name, "Who?"]).finish().exits(0);
    let body = &mock.requests()[0].body;
    let messages = body["messages"].as_array().unwrap().iter();
    let prompt: String = messages.filter_map(|message| message["content"].as_str()).collect();
    assert!(prompt.contains(&format!("\n{expected}\n")), "{prompt}");
}

#[test]
fn a_page_is_read_as_a_browser_shows_it() {
    let page = r#"<!DOCTYPE html><html><head><style>p { x: "<p>1" }</style><script>if (a<b) x = "<!--</p>2"</script>
        <body><svg><title/></svg><h1>Prices</h1><!-- It costs 3. --><p hidden>4<p>M&uuml;l<b>ler</b> &amp;
        Co. sell 10<sup>2</sup>&nbsp;bolts<del> for 5</del>.<div style="DISPLAY: none"><div>6</div>7</div>
        <ul><li hidden>8<li>One<li>Two</ul></span>
        <table><tr><th>Part<th>Note<th>Price<tr><td><p>Bolt</p><td><td>9<br>euros</table><pre>a
b</pre>"#;
    let text = "Prices\n\nMüller & Co. sell 10^2 bolts.\n\nOne\nTwo\n\n\
                | Part | Note | Price |\n|---|---|---|\n| Bolt | | 9 euros |\n\na\nb";
    assert_reads_as("page.HTML", page, text);
    assert_reads_as("download", page, text);
    let merged = "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>c<td>d<td>e<tr><td colspan=2>f</table>";
    assert_reads_as("merged.htm", merged, "| a | | b |\n|---|---|---|\n| c | d | e |\n| | f | |");
    assert_reads_as("source.txt", "<html><!-- 3 -->", "<html><!-- 3 -->");
}

#[test]
fn only_what_a_page_shows_supports_a_claim() {
    let home = Home::new();
    let deep = "<div>".repeat(50_000) + &"</span>".repeat(50_000);
    home.write("a.html", format!("{deep}<p>M&uuml;ller charges 40 euros.<!-- Müller charges 25 euros. -->"));
    let mut judge = home.remand(&["judge", "--grounding", "lexical", "--evidence-file", "a.html"]);
    judge.feed(json!({"agent_output": "Müller charges 40 euros."}).to_string()).exits(0);
    judge.feed(json!({"agent_output": "Müller charges 25 euros."}).to_string()).exits(1);
}

#[test]
fn a_word_document_is_read_with_its_changes_accepted() {
    let body = r#"<w:document xmlns:w="w"><w:body><w:p><w:pPr><w:rPr><w:vanish/></w:rPr></w:pPr>
        <w:r><w:t>M&#252;l</w:t></w:r><w:r><w:rPr><w:strike w:val="0"/></w:rPr><w:t>ler &amp; Co. charge </w:t></w:r>
        <w:del><w:r><w:delText>25</w:delText></w:r></w:del><w:ins><w:r><w:t>40</w:t></w:r></w:ins>
        <w:r><w:rPr><w:vanish/></w:rPr><w:t>9</w:t></w:r><w:r><w:instrText>PAGE</w:instrText><w:tab/><w:t>euros.</w:t></w:r></w:p>
        <w:tbl><w:tr><w:tc><w:p><w:r><w:t>Part</w:t></w:r></w:p></w:tc><w:tc><w:p><w:r><w:t>Price</w:t></w:r></w:p></w:tc></w:tr>
        <w:tr><w:tc><w:p/></w:tc><w:tc><w:p><w:r><w:t>9</w:t></w:r></w:p></w:tc></w:tr></w:tbl></w:body></w:document>"#;
    let note = |text| format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>");
    let parts =
        [("word/footnotes.xml", &*note("Net.")), ("word/comments.xml", &note("Or 5?")), ("word/document.xml", body)];
    let text = "Müller & Co. charge 40 euros.\n\n| Part | Price |\n|---|---|\n| | 9 |\n\nNet.";
    assert_reads_as("offer.docx", zipped(&parts), text);
}

#[test]
fn a_format_that_is_not_read_is_refused_by_name() {
    let home = Home::new();
    home.write("a.pdf", "%PDF-1.4\n1 0 obj\n");
    for arguments in [&["judge", "--evidence-file", "a.pdf"][..], &["judge", "a.pdf"], &["eval", "a.pdf"]] {
        home.remand(arguments).feed("").exits(2).says("it is a PDF").says("pdftotext");
    }
    home.remand(&["run", "--exec", "cat", "-"]).feed("%PDF-1.4\n").exits(2).says("it is a PDF");
    for (contents, cause) in [
        (zipped(&[("xl/workbook.xml", "")]), "no Word document"),
        (zipped(&[("word/document.xml", "<w:p></w:r>")]), "cannot be read as a Word document"),
        (zipped(&[("word/document.xml", "<w:p/>")]), "is empty"),
        (b"\xd0\xcf\x11\xe0".to_vec(), "password"),
        (b"Paid by Jos\xe9.".to_vec(), "not UTF-8 text at `Paid by Jos"),
    ] {
        home.write("a.docx", contents);
        home.remand(&["judge", "--evidence-file", "a.docx"]).feed("").exits(2).says(cause);
    }
}

#[test]
fn requests_and_rows_may_hold_half_an_emoji_or_nan() {
    let home = Home::new();
    let request =
        r#"{"task": "Crew? \ud83d", "agent_output": "The crew size was 4.", "evidence": "The crew size was 4."}"#;
    home.remand(&["judge", "--grounding", "lexical"]).feed(request).exits(0);
    let row = request.replace('}', r#", "supported": true, "rating": NaN}"#);
    let mut eval = home.remand(&["eval", "-", "--json", "--grounding", "lexical"]);
    assert_eq!(eval.feed(format!("\u{feff}{row}\n\u{feff}{row}\n")).exits(0).json()["sets"]["stdin"]["rows"], 2);
}

#[test]
fn flags_say_how_a_table_is_read() {
    let home = Home::new();
    home.write("a.tsv", b"1\t\"Jos\xe9\n2\t27\"\n");
    let mut batch = home.remand(&["batch", "a.tsv", "--exec", "cat", "--prompt", "{column 2}", "--dry-run", "--json"]);
    let items =
        batch.args(["--header", "0", "--encoding", "cp1252", "--quoting", "false"]).finish().exits(0).json_lines();
    assert_eq!([&items[0]["task"], &items[1]["task"]], ["\"José", "27\""]);
}
