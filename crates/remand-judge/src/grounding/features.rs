//! The measurements of a claim that the fitted network weighs.

use super::hearing::Hearing;
use super::search::{Search, Term, rarity};
use super::subject::Subject;
use super::text::vocabulary::{Role, opposites};
use super::text::{Kind, Token};
use super::values::Standing;
use super::wording::{self, Clash};

/// How a feature may bear on a claim's risk. Fitting keeps to this, so that no quirk of the data can reverse it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// More of it never lowers the risk.
    Raises,
    /// More of it never raises the risk.
    Lowers,
    /// It describes the setting.
    Either,
}

use Effect::{Either, Lowers, Raises};

pub(super) type Feature = (&'static str, Effect, f32);

/// What the lexical tests found, apart from the overlap of words.
pub(super) struct Signs<'a> {
    pub standings: Vec<(&'a Term<'a>, Standing)>,
    pub denial: Option<Clash>,
    pub reversal: Option<Clash>,
    pub swap: Option<Clash>,
    pub misquotation: Option<&'a str>,
    /// The claim is brief, and so is the answer.
    pub is_brief: bool,
    pub subjects: Vec<Subject<'a>>,
}

impl Signs<'_> {
    /// Whether nothing speaks against the claim.
    pub(super) fn is_clear(&self) -> bool {
        self.standings.iter().all(|(_, standing)| *standing == Standing::Found)
            && self.denial.or(self.reversal).or(self.swap).is_none()
    }
}

/// Features whose mean over the answer is a feature too: an answer that strays often makes each claim more suspect.
pub(super) const LEXICAL_MEANS: &[(&str, &str)] = &[
    ("new_share", "mean_new_share"),
    ("new_triples", "mean_new_triples"),
    ("best_coverage", "mean_best_coverage"),
    ("new_numbers", "mean_new_numbers"),
    ("records", "mean_records"),
];
pub(super) const ENTAILMENT_MEANS: &[(&str, &str)] = &[
    ("entailed", "mean_entailed"),
    ("log_entailed", "mean_log_entailed"),
    ("log_contradicted", "mean_log_contradicted"),
];

/// Each mean is over the claims that `counts`.
pub(super) fn add_means(hearings: &mut [Hearing], means: &[(&str, &'static str)], counts: fn(&Hearing) -> bool) {
    for (of, name) in means {
        let counted = hearings.iter().filter(|hearing| counts(hearing));
        let found: Vec<_> =
            counted.filter_map(|hearing| hearing.features.iter().find(|feature| feature.0 == *of)).collect();
        let Some(first) = found.first() else { return };
        let mean = (*name, first.1, found.iter().map(|feature| feature.2).sum::<f32>() / found.len() as f32);
        hearings.iter_mut().for_each(|hearing| hearing.features.push(mean));
    }
}

fn damped(count: usize) -> f32 {
    (count as f32).ln_1p()
}

fn share(part: usize, whole: usize) -> f32 {
    part as f32 / whole.max(1) as f32
}

pub(super) fn lexical(search: &Search<'_>, signs: &Signs<'_>, claims: usize) -> Vec<Feature> {
    let Search { claim, index, terms, candidates, .. } = search;
    let count = |test: &dyn Fn(&Term<'_>) -> bool| terms.iter().filter(|term| test(term)).count();
    let is_new_word = |term: &Term<'_>| term.is_unseen() && !term.token.is_value();
    let weight = |test: &dyn Fn(&Term<'_>) -> bool| {
        terms.iter().filter(|term| test(term)).map(|term| rarity(term.token)).sum::<f32>()
    };
    let total = weight(&|_| true).max(0.1);
    let longest_gap =
        terms.chunk_by(|a, b| a.is_unseen() == b.is_unseen()).filter(|run| run[0].is_unseen()).map(<[_]>::len).max();
    let clauses = || terms.chunk_by(|a, b| a.token.clause == b.token.clause).filter(|clause| clause.len() > 1);
    let worst_clause =
        clauses().map(|clause| share(clause.iter().filter(|term| term.is_unseen()).count(), clause.len() + 1));
    let scattered_clause = clauses().map(|clause| {
        let held = |id: &usize| clause.iter().filter(|term| search.holds(*id, term.token)).count();
        share(clause.len() - candidates.iter().map(held).max().unwrap_or(0), clause.len() + 1)
    });

    let keys: Vec<_> = claim.tokens.iter().map(|token| token.key).collect();
    let new_runs = |length| {
        share(keys.windows(length).filter(|run| !index.has_run(run)).count(), keys.len().saturating_sub(length - 1))
    };
    // A new word in a phrase that is otherwise copied is how a small edit looks.
    let substituted = |term: &Term<'_>| {
        let around = term.at.checked_sub(1).and_then(|before| keys.get(before..term.at + 2));
        around.is_some_and(|run| {
            index.has_run(&[run[0], 0, run[2]]) && !index.has_run(&run[..2]) && !index.has_run(&run[1..])
        })
    };
    let strangers = terms.windows(2).filter(|pair| {
        let meet = |id: &u32| (id.saturating_sub(1)..=id + 1).any(|near| pair[1].found.binary_search(&near).is_ok());
        !pair[0].found.is_empty() && !pair[1].found.is_empty() && !pair[0].found.iter().any(meet)
    });
    let strangers = strangers.count();

    let cover = search.cover(3);
    let best = &cover[..cover.len().min(1)];
    let window: Vec<_> = best.iter().flat_map(|id| id.saturating_sub(1)..index.passages.len().min(id + 2)).collect();
    let stray = |term: &Term<'_>| {
        term.token.is_value() && !term.found.is_empty() && !window.iter().any(|id| search.holds(*id, term.token))
    };
    let lacking = |test: fn(&Token) -> bool| {
        let lacks = |standing| {
            !matches!(standing, Standing::Found | Standing::Derived | Standing::Misplaced(_) | Standing::Outranked(_))
        };
        damped(signs.standings.iter().filter(|(term, standing)| test(term.token) && lacks(*standing)).count())
    };
    let standing =
        |test: fn(&Standing) -> bool| damped(signs.standings.iter().filter(|(_, standing)| test(standing)).count());
    let strength = |clash: Option<Clash>| clash.map_or(0.0, |clash| if clash.exact { 1.0 } else { 0.6 });
    let denies = |tokens: &[Token]| tokens.iter().any(Token::is_denied);
    let evidence_denies = cover.iter().any(|id| denies(index.tokens(*id)));
    let opposed = |term: &Term<'_>| {
        let mut opposites = opposites(term.token.key);
        !cover.iter().any(|id| search.holds(*id, term.token))
            && opposites.any(|key| cover.iter().any(|id| index.tokens(*id).iter().any(|fact| fact.key == key)))
    };
    let [nulls, falses, trues] = wording::flag_mismatches(search);
    let values: Vec<_> = terms.iter().filter(|term| term.token.is_value() && !term.found.is_empty()).collect();
    let apart = values.windows(2).filter(|pair| {
        pair[0].token.clause == pair[1].token.clause
            && !pair[0].found.iter().any(|id| pair[1].found.binary_search(id).is_ok())
    });
    let held =
        |passages: &[usize]| share(count(&|term| passages.iter().any(|id| search.holds(*id, term.token))), terms.len());
    let is_asked = best.iter().any(|id| index.passages[*id].text.ends_with('?'));

    let refers_back = claim.tokens.first().is_some_and(|token| token.kind == Kind::Function(Role::Pronoun));

    vec![
        ("new_share", Raises, weight(&|term| term.is_unseen()) / total),
        ("new_words", Raises, weight(&is_new_word).ln_1p()),
        (
            "new_rare_words",
            Raises,
            damped(count(&|term| is_new_word(term) && term.token.rank.is_none_or(|rank| rank > 1_500))),
        ),
        ("new_roots", Raises, weight(&|term| term.is_unseen() && !index.has_root(term.token)) / total),
        ("only_given", Raises, weight(&|term| term.given && term.found.is_empty()) / total),
        ("longest_new_run", Raises, damped(longest_gap.unwrap_or(0))),
        ("newest_clause", Raises, worst_clause.fold(0.0, f32::max)),
        ("scattered_clause", Raises, scattered_clause.fold(0.0, f32::max)),
        ("new_pairs", Raises, new_runs(2)),
        ("new_triples", Raises, new_runs(3)),
        ("substitutions", Raises, damped(count(&substituted))),
        ("strangers", Raises, damped(strangers)),
        ("best_coverage", Lowers, search.coverage(best)),
        ("window_coverage", Lowers, search.coverage(&window)),
        ("joint_coverage", Lowers, search.coverage(&cover)),
        ("stray_values", Raises, damped(count(&stray))),
        ("new_numbers", Raises, lacking(|token| matches!(token.kind, Kind::Number(_)))),
        ("new_dates", Raises, lacking(|token| matches!(token.kind, Kind::Date(_) | Kind::Time(_) | Kind::Weekday(_)))),
        ("new_names", Raises, lacking(|token| matches!(token.kind, Kind::Name | Kind::Id) && token.rank.is_none())),
        ("new_capitals", Raises, lacking(|token| token.kind == Kind::Name && token.rank.is_some())),
        ("replaced", Raises, standing(|standing| matches!(standing, Standing::Replaced(_)))),
        ("misplaced", Raises, standing(|standing| matches!(standing, Standing::Misplaced(_)))),
        ("outranked", Raises, standing(|standing| matches!(standing, Standing::Outranked(_)))),
        ("new_subject", Raises, f32::from(!signs.subjects.is_empty())),
        ("only_value_shared", Raises, f32::from(signs.subjects.iter().any(|subject| subject.shares_only_value))),
        ("subject_replaced", Raises, f32::from(signs.subjects.iter().any(|subject| subject.replaces))),
        ("rivalled", Raises, standing(|standing| matches!(standing, Standing::Rivalled(_)))),
        ("derived", Raises, standing(|standing| *standing == Standing::Derived)),
        ("brief_derived", Lowers, f32::from(signs.is_brief) * standing(|standing| *standing == Standing::Derived)),
        ("denial", Raises, strength(signs.denial)),
        ("new_denial", Raises, f32::from(denies(&claim.tokens) && !evidence_denies)),
        ("reversal", Raises, strength(signs.reversal)),
        ("opposites", Raises, damped(count(&opposed))),
        ("swap", Raises, strength(signs.swap)),
        ("misquotation", Raises, f32::from(signs.misquotation.is_some())),
        ("null_fields", Raises, damped(nulls)),
        ("false_fields", Raises, damped(falses)),
        ("true_fields", Raises, damped(trues)),
        ("values_apart", Raises, damped(apart.count())),
        ("absent_share", Raises, share(count(&|term| term.found.is_empty()), terms.len())),
        ("best_share", Lowers, held(best)),
        ("only_asked", Raises, f32::from(is_asked)),
        ("values", Either, damped(count(&|term| term.token.is_value() && term.token.kind != Kind::Name))),
        ("names", Either, damped(count(&|term| term.token.kind == Kind::Name))),
        ("denies", Either, f32::from(denies(&claim.tokens))),
        ("refers_back", Either, f32::from(refers_back)),
        ("brief", Either, f32::from(signs.is_brief)),
        ("foreign", Either, f32::from(!index.is_english)),
        ("length", Either, damped(terms.len().clamp(3, 40))),
        ("claims", Either, damped(claims.min(30))),
        ("records", Either, search.record_share(&cover)),
        ("evidence_size", Either, damped(index.size().clamp(60, 3_000))),
    ]
}

/// From the probabilities of entailment, neutrality and contradiction for the whole claim, then for its parts, and
/// for its probes.
/// The model is more to be trusted on prose than on records, and on evidence close to the claim than on any other.
pub(super) fn entailment(hearing: &Hearing, scores: &[[f32; 3]], probes: &[[f32; 3]]) -> Vec<Feature> {
    let lexical = &hearing.features;
    let known = |name: &str| lexical.iter().find(|feature| feature.0 == name).map_or(0.0, |feature| feature.2);
    let (prose, close) = (1.0 - known("records"), known("joint_coverage"));
    let log = |probability: f32| probability.clamp(1e-4, 1.0).ln();
    let whole = scores.first().unwrap_or(&[1.0, 0.0, 0.0]);
    let parts = if scores.len() > 1 { &scores[1..] } else { std::slice::from_ref(whole) };
    let mean = |term: &dyn Fn(&[f32; 3]) -> f32| parts.iter().map(term).sum::<f32>() / parts.len() as f32;
    let contradicted = parts.iter().map(|score| score[2]).fold(0.0, f32::max);
    // Where the model knows of no link between two subjects, it still entails twice as often as it contradicts.
    let strangeness = probes.iter().map(|score| (log(score[2]) - log(score[0]) + 1.0).tanh()).reduce(f32::max);
    let vouched = probes.iter().map(|score| score[0]).fold(1.0, f32::min);
    let unvouched = (-log(vouched) / 3.0).min(1.5);
    let mut features = vec![
        ("same_subject_entailed", Lowers, known("brief") * (1.0 - known("new_subject")) * whole[0]),
        (
            "subject_unentailed",
            Raises,
            known("new_subject") * known("values").min(0.7) * (-log(whole[0]) / 3.0).min(1.5),
        ),
        ("subject_doubt", Raises, unvouched),
        ("lone_subject_doubt", Raises, known("only_value_shared") * unvouched),
        ("subject_contradicted", Raises, known("new_subject") * contradicted),
        ("brief_record_contradicted", Raises, known("brief") * known("records") * contradicted),
        ("other_subject", Raises, strangeness.unwrap_or(0.0).max(0.0)),
        ("same_subject", Lowers, (-strangeness.unwrap_or(0.0)).max(0.0)),
        ("entailed", Lowers, whole[0]),
        ("log_entailed", Lowers, log(whole[0])),
        ("log_doubt", Raises, log(1.0 - whole[0])),
        ("contradicted", Raises, whole[2]),
        ("log_contradicted", Raises, log(whole[2])),
        ("parts_entailed", Lowers, mean(&|score| score[0])),
        ("parts_log_entailed", Lowers, mean(&|score| log(score[0]))),
        ("part_contradicted", Raises, contradicted),
        ("part_log_contradicted", Raises, log(contradicted)),
        ("prose_entailed", Lowers, prose * (log(whole[0]) / 4.0 + 1.0)),
        ("prose_contradicted", Raises, prose * contradicted),
        ("prose_log_contradicted", Raises, prose * (log(contradicted) / 4.0 + 1.0)),
        ("close_contradicted", Raises, prose * close * contradicted),
        ("close_doubt", Raises, prose * close * (1.0 - whole[0])),
        ("all_contradicted", Raises, prose * whole[2].min(contradicted)),
        ("few_contradicted", Raises, f32::from(scores.len() > 1) * contradicted),
        ("odds_contradicted", Raises, prose * (log(contradicted) - log(1.0 - contradicted)) / 4.0),
    ];
    if hearing.is_unheard() {
        features.iter_mut().for_each(|feature| feature.2 = 0.0);
    }
    features.push(("unheard", Either, f32::from(hearing.is_unheard())));
    features
}
