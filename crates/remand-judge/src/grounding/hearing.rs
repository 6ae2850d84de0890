//! Settles a claim where the lexical tests are sure, and measures it where they are not.

use super::claims::{Claim, Field};
use super::features::{self, Feature, Signs};
use super::index::Index;
use super::premises::Pair;
use super::search::{Search, Term};
use super::text::vocabulary::{Role, stem};
use super::text::{Kind, Token, lowercase};
use super::values::{Standing, standing};
use super::{arithmetic, subject, wording};

/// A claim of at most this many words of content is too brief to hold an aside.
const BRIEF_CLAIM: usize = 10;

/// What all claims of one answer are heard against.
pub(super) struct Setting<'a> {
    pub evidence: &'a Index,
    /// The task and the system prompt.
    pub given: Index,
    /// The content of the task's last sentence or question.
    pub question: Vec<Token>,
    /// The task asks for something computed.
    pub computes: bool,
    pub claims: usize,
    /// A short answer has no room for a harmless aside, so any value that conflicts decides it.
    pub is_short: bool,
    /// The answer is in another language than the evidence, so only its values can be compared.
    pub is_translated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    Supported,
    /// The lexical tests are sure that it is wrong, by this rule.
    Conflict(&'static str),
    Open,
}

#[derive(Debug)]
pub(super) struct Hearing {
    pub claim: Claim,
    pub state: State,
    pub features: Vec<Feature>,
    pub nearest: Option<String>,
    /// The nearest evidence says otherwise, rather than nothing.
    pub contradicted: bool,
    /// One of its numbers follows from the evidence by arithmetic.
    pub is_computed: bool,
    /// What the claim has and the evidence lacks.
    pub missing: Vec<String>,
    /// The stems of its plain words that the evidence lacks.
    pub new_stems: Vec<String>,
    pub topic: Vec<Token>,
    /// The statement of the task or system prompt that gives one of its numbers, with a space after it.
    pub given: String,
    /// For each new subject of the claim, pairs that ask the entailment model whether the evidence is about it.
    pub probes: Vec<Pair>,
    /// How many pairs the entailment model was given for it, before its probes.
    pub pairs: usize,
}

impl Hearing {
    /// Whether it is open, and the entailment model was not asked about it.
    pub(super) fn is_unheard(&self) -> bool {
        self.state == State::Open && self.pairs == 0
    }
}

struct Conflict {
    rule: &'static str,
    passage: Option<usize>,
}

pub(super) fn hear(claim: Claim, setting: &Setting<'_>) -> Hearing {
    let mut search = Search::new(&claim, topic(&claim, setting), setting.evidence, &setting.given);
    let name = claim.field.as_ref().map_or(&[][..], |field| &field.name);
    let computes = setting.computes || arithmetic::computes(&claim.tokens) || arithmetic::computes(name);
    let values = (0..search.terms.len())
        .filter(|at| search.terms[*at].token.is_value() || may_count(&search.terms[*at], &claim));
    let standings: Vec<_> = values.map(|at| (at, standing(&search, &search.terms[at], computes))).collect();
    for (at, standing) in &standings {
        search.terms[*at].aliased |= *standing == Standing::Derived;
    }
    let is_brief = setting.is_short && search.terms.len() <= BRIEF_CLAIM && claim.field.is_none();
    let signs = Signs {
        standings: standings.into_iter().map(|(at, standing)| (&search.terms[at], standing)).collect(),
        denial: wording::denial(&search),
        reversal: wording::reversal(&search),
        swap: wording::swap(&search),
        misquotation: wording::misquotation(&search),
        is_brief,
        subjects: if is_brief { subject::new_subjects(&search) } else { Vec::new() },
    };
    let is_opinion = claim
        .field
        .as_ref()
        .is_some_and(|field| field.is_judgement() && !name.iter().any(|token| setting.evidence.has_word(token.key)));
    let is_stated = is_opinion || !is_bare(&claim) && wording::is_verbatim(&search);
    let conflict = (!is_stated).then(|| conflict(&search, &signs, setting)).flatten();
    let is_accounted = |term: &Term<'_>| !term.is_unseen();
    let only_values = (claim.field.is_some() || search.terms.iter().all(|term| term.token.is_value()))
        && !claim.tokens.iter().any(|token| token.kind == Kind::Function(Role::Negator) && claim.field.is_none());
    let state = match &conflict {
        Some(conflict) => State::Conflict(conflict.rule),
        None if is_stated || setting.is_translated => State::Supported,
        None if signs.is_clear() && wording::restates_record(&search) => State::Supported,
        None if only_values && (is_bare(&claim) || claim.field.is_some()) && search.terms.iter().all(is_accounted) => {
            State::Supported
        }
        None => State::Open,
    };
    let contrary = conflict.as_ref().and_then(|conflict| conflict.passage);
    let absent = search.terms.iter().filter(|term| term.token.is_value() && !is_accounted(term));
    let mut missing: Vec<_> = signs
        .misquotation
        .into_iter()
        .chain(absent.map(|term| term.token.text(&claim.text)))
        .chain(signs.subjects.iter().filter(|subject| subject.is_absent).map(|subject| subject.text))
        .map(str::to_owned)
        .collect();
    missing.dedup();
    let new_words = search.terms.iter().filter(|term| term.is_unseen() && term.token.kind == Kind::Word);
    let given_numbers = search
        .terms
        .iter()
        .filter(|term| term.found.is_empty() && term.token.is_value() && matches!(term.token.kind, Kind::Number(_)));
    let mut sources = given_numbers
        .flat_map(|term| setting.given.find(term.token))
        .map(|id| &setting.given.passages[id as usize].text);
    Hearing {
        features: features::lexical(&search, &signs, setting.claims),
        nearest: contrary.or(search.candidates.first().copied()).map(|passage| search.quote(passage)),
        contradicted: contrary.is_some(),
        is_computed: signs.standings.iter().any(|(_, standing)| *standing == Standing::Derived),
        new_stems: new_words.map(|term| stem(&lowercase(term.token.text(&claim.text))).into_owned()).collect(),
        topic: search.topic.clone(),
        given: sources.find(|text| text.ends_with('.')).map(|text| format!("{text} ")).unwrap_or_default(),
        probes: signs.subjects.iter().flat_map(|subject| subject.probes(&search)).collect(),
        pairs: 0,
        missing,
        state,
        claim,
    }
}

/// "one" is a count in "one engine", but not in "one of them".
fn may_count(term: &Term<'_>, claim: &Claim) -> bool {
    let next = claim.tokens.get(term.at + 1);
    let is_article = term.token.text(&claim.text).starts_with('a');
    matches!(term.token.kind, Kind::Number(_)) && !is_article && next.is_none_or(|next| !next.is("of"))
}

/// A bare answer, such as "4" or "It is Paris.", has no words of its own to say what it is about.
fn is_bare(claim: &Claim) -> bool {
    let content: Vec<_> = claim.tokens.iter().filter(|token| token.is_content()).collect();
    let one_name = content.len() <= 4
        && content.iter().all(|token| token.kind == Kind::Name)
        && content.windows(2).all(|pair| pair[1].start <= pair[0].end + 2);
    claim.field.is_some() || one_name || content.iter().all(|token| token.start == content[0].start)
}

fn topic(claim: &Claim, setting: &Setting<'_>) -> Vec<Token> {
    let known = |tokens: &[Token]| -> Vec<Token> {
        let is_own = |token: &Token| claim.tokens.iter().any(|own| own.key == token.key);
        let is_known =
            |token: &&Token| token.is_content() && !is_own(token) && !setting.evidence.find(token).is_empty();
        tokens.iter().filter(is_known).copied().collect()
    };
    match &claim.field {
        Some(Field { name, owner, .. }) if !known(name).is_empty() => [known(name), known(owner)].concat(),
        None if is_bare(claim) && setting.claims == 1 => {
            Some(known(&setting.question)).filter(|topic| topic.len() * 2 >= setting.question.len()).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

fn conflict(search: &Search<'_>, signs: &Signs<'_>, setting: &Setting<'_>) -> Option<Conflict> {
    let strict = setting.is_short || search.claim.field.is_some() || search.claim.is_record;
    let of_value = signs.standings.iter().filter_map(|(term, standing)| {
        let (kind, is_name) = (term.token.kind, term.token.kind == Kind::Name);
        let is_link = kind == Kind::Id && term.token.text(&search.claim.text).contains(['/', '@']);
        let passage = match *standing {
            Standing::Replaced(passage)
                if strict || !is_name && term.token.is_value() && search.coverage(&[passage]) > 0.6 =>
            {
                Some(passage)
            }
            _ if !term.token.is_value() => return None,
            Standing::Misplaced(passage) if strict => Some(passage),
            Standing::Outranked(passage) if strict && search.terms.len() <= BRIEF_CLAIM => Some(passage),
            Standing::Rivalled(passage) if strict && !(is_name && setting.is_translated) => Some(passage),
            Standing::Rivalled(_) | Standing::Absent if is_link || !is_name && (strict || setting.is_translated) => {
                None
            }
            _ => return None,
        };
        let rule = match kind {
            Kind::Name => "name",
            Kind::Id => "identifier",
            Kind::Number(number) if !number.year => "number",
            _ => "date",
        };
        Some(Conflict { rule, passage })
    });
    let clashes = [("negation", signs.denial), ("opposite", signs.reversal), ("swapped", signs.swap)];
    let of_wording = clashes.into_iter().filter_map(|(rule, clash)| {
        let passage = clash.filter(|clash| clash.exact)?.passage;
        let matches = setting.is_short && search.terms.len() <= 8 || search.coverage(&[passage]) > 0.95;
        (matches && search.claim.field.is_none()).then_some(Conflict { rule, passage: Some(passage) })
    });
    let quotation = signs
        .misquotation
        .filter(|_| setting.is_short && !setting.is_translated)
        .map(|_| Conflict { rule: "quotation", passage: None });
    let usurped = signs
        .is_brief
        .then(|| subject::usurped_name(search))
        .flatten()
        .map(|passage| Conflict { rule: "name", passage: Some(passage) });
    of_value
        .chain(of_wording)
        .chain(quotation)
        .chain(usurped)
        .chain(field_conflict(search))
        .min_by_key(|conflict| conflict.passage.is_none())
}

/// A JSON flag that the evidence has the other way, or a word where the evidence's field of that name has another.
fn field_conflict(search: &Search<'_>) -> Option<Conflict> {
    let field = search.claim.field.as_ref()?;
    let name: Vec<_> = field.name.iter().filter(|token| token.is_content()).collect();
    let about = |id: &&usize| {
        !name.is_empty() && name.iter().copied().chain(&search.topic).all(|token| search.holds(**id, token))
    };
    let passages: Vec<_> = search.candidates.iter().filter(about).copied().collect();
    let disagrees = |id: &usize| match field.flag {
        Some(flag) => {
            let mut facts =
                search.index.tokens(*id).iter().filter(|fact| name.last().is_some_and(|token| token.reports(fact)));
            facts.all(|fact| fact.is_denied() == (flag != name.iter().any(|token| token.is_denied())))
        }
        None => {
            search.index.passages[*id].is_record
                && search.terms.iter().all(|term| !term.token.is_value() && !search.holds(*id, term.token))
        }
    };
    let passage = *passages.first().filter(|_| passages.iter().all(disagrees))?;
    Some(Conflict { rule: "field", passage: Some(passage) })
}
