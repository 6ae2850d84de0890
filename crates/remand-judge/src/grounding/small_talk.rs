//! Greetings, apologies, "I don't know" and talk about the sources, which claim nothing.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::text::vocabulary::{Role, Words};
use super::text::{Kind, Token, lowercase};

/// After one of these, the rest of the sentence says what is not known, up to a "but".
const ABSTENTIONS: &str = "\
    i don't; i do not; i can't; i cannot; i can not; i couldn't; i could not; i didn't; i did not; i'm not; i am not; \
    i wasn't able; i was not able; i'm unable; i am unable; i was unable; i have no; i found no; unable to answer; \
    unable to determine; not sure; not something i; no idea; don't know; no information; no mention; \
    enough information; insufficient information; not possible to; impossible to; not mention; n't mention; not say; \
    n't say; not specify; n't specify; je ne sais; no lo sé; no sé; weiß nicht; weiß es nicht; non lo so; não sei; \
    不知道; わかりません; не знаю; we don't know; i'm afraid i; no details; available to me; weiß ich leider nicht; \
    weiß ich nicht; kann ich nicht; kann ich leider nicht; keine information; keine informationen; je n'ai pas; \
    je ne peux pas; je ne trouve pas; no tengo; no puedo; no dispongo; non ho; non posso; non so; não tenho; \
    não posso; weet ik niet; weet het niet; 不清楚; 分かりません";
/// After one of these the rest of the sentence offers help, and only its numbers, dates and codes count.
const OFFERS: &str = "\
    let me know; let us know; feel free; if you have any; if you need; if you'd like; if you would like; reach out; \
    don't hesitate; do not hesitate";
/// A clause with one of these is about what the sources lack.
const GAPS: &str = "\
    not mentioned; not specified; not stated; not provided; n't mentioned; n't specified; n't stated; \
    cannot be determined; can't be determined; is unclear; is unknown; not listed; n't listed; not covered in; \
    n't covered in";
/// A clause with one of these is courtesy, or talk about the answer itself. Its numbers still count.
const COURTESIES: &str = "\
    hello; hi; hey; dear; greetings; good morning; good afternoon; good evening; welcome to; you're welcome; \
    you are welcome; thank you; thanks for; sorry; i apologize; i apologise; my apologies; i hope; hope this; \
    hope that; happy to; glad to; glad i; here to help; my pleasure; of course; no problem; good question; \
    great question; have a great; have a nice; have a good; goodbye; good luck; best regards; kind regards; \
    nice to meet; good to see; nice to see; great to hear; got it; let me; i'll; i will; i'd be; as an ai; bonjour; \
    merci; hola; gracias; hallo; danke; guten tag; ciao; 你好; こんにちは; take care; all the best; see you; i appreciate; \
    we appreciate; we apologize; we apologise; apologies; no worries; have a wonderful; have a lovely; safe travels; \
    good news; great news; one moment; bear with me; sure thing; cheers; bonsoir; désolé; désolée; bonne journée; \
    au revoir; buenos días; buenas tardes; buenas noches; lo siento; de nada; guten morgen; guten abend; vielen dank; \
    gern geschehen; tut mir leid; buongiorno; buonasera; grazie; mi dispiace; olá; bom dia; boa tarde; obrigado; \
    obrigada; desculpe; bedankt; dank u; goedemorgen; 您好; 谢谢; 抱歉; 对不起; ありがとう; 申し訳; здравствуйте; спасибо";

/// Words for the sources and the answer, which a reply uses however faithful it is.
static FRAMING: Words = Words::new(|| {
    Words::keys(
        "passage evidence context document article text source data information summary answer question \
        mention based provided unfortunately fortunately afraid thanks bye absolutely note conclusion",
    )
});
static SOURCES: Words =
    Words::new(|| Words::keys("passage evidence context document article text source data information"));
static CITED: Words = Words::new(|| Words::keys("passage source document step option"));

/// Finds the phrases of all four lists, and tells which list each is from.
static PHRASES: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let lists = [ABSTENTIONS, OFFERS, GAPS, COURTESIES].into_iter().enumerate();
    let (phrases, lists): (Vec<_>, _) =
        lists.flat_map(|(list, all)| all.split("; ").map(move |phrase| (phrase, list))).unzip();
    (AhoCorasick::new(phrases).expect("the built-in phrases are few"), lists)
});

/// Turns the words that claim nothing into function words.
pub(super) fn silence(text: &str, tokens: &mut [Token]) {
    let lower = lowercase(text).replace('’', "'\0\0");
    let (mut abstaining, mut offering, mut greeted) = (false, false, false);
    for clause in tokens.chunk_by_mut(|a, b| a.clause == b.clause) {
        let words = lower[clause[0].start as usize..clause[clause.len() - 1].end as usize].replace('\0', "");
        let [abstains, offers, has_gap, is_courtesy] = phrases_in(&words);
        let about_sources = clause.iter().any(|token| SOURCES.has(token.key))
            && clause.iter().any(|token| token.kind == Kind::Function(Role::Negator));
        let resumes = ["but", "however", "although", "though"].iter().any(|word| clause[0].is(word))
            || lower[..clause[0].start as usize].trim_end().ends_with(';');
        abstaining = abstaining && !resumes || abstains;
        offering = offering && !resumes || offers;
        let (empty, courteous) = (
            abstaining
                || about_sources
                || has_gap
                || matches!(&*words, "n/a" | "unknown" | "unclear") && clause[0].opens && clause[0].clause == 0,
            is_courtesy,
        );
        // "Hello, Dana!"
        let addressed = greeted && clause.iter().all(|token| matches!(token.kind, Kind::Name | Kind::Function(_)));
        greeted = courteous;
        // What follows "Sorry:" or "happy to report that" is a claim again.
        let courtesy_ends = clause.iter().position(|token| {
            token.is("that") && !words.contains("hope that") || token.opens && token.start > clause[0].start
        });
        let mut cited = false;
        for (at, token) in clause.iter_mut().enumerate() {
            let is_word = matches!(token.kind, Kind::Word | Kind::Name);
            let is_citation =
                cited && matches!(token.kind, Kind::Number(number) if number.value < 20.0 && number.unit.is_none());
            cited = CITED.has(token.key) || is_citation;
            let polite = is_word && (offering || courteous && courtesy_ends.is_none_or(|end| at < end));
            if token.is_content() && (empty || addressed || is_citation || polite || is_word && FRAMING.has(token.key))
            {
                token.kind = Kind::Function(Role::Plain);
            }
        }
    }
}

/// Whether `text` has a phrase of each list, as whole words.
fn phrases_in(text: &str) -> [bool; 4] {
    let is_letter = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let mut has = [false; 4];
    for found in PHRASES.0.find_overlapping_iter(text) {
        let starts_word = text[found.range()].starts_with("n'") || !text[..found.start()].ends_with(is_letter);
        has[PHRASES.1[found.pattern()]] |= starts_word && !text[found.end()..].starts_with(is_letter);
    }
    has
}
