//! What the judge knows about words: which carry no content, which mean the same, which are opposites.

use std::sync::LazyLock;

use foldhash::HashMap;
use rust_stemmers::{Algorithm, Stemmer};

use crate::fence::fnv;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    /// Begins a clause.
    Conjunction,
    /// Points back to something said earlier.
    Pronoun,
    Negator,
    /// A function word of another language.
    Foreign,
}

const ROLES: &[(Role, &str)] = &[
    (
        Role::Plain,
        "a an the of in on at to for from by with as into onto upon about around over under between among through \
         throughout during within across along per via than is are was were be been being am has have had having do \
         does did will would shall should can could may might must i me my we us our you your yours that these those \
         there here what whom whose how why where also too very just so such some any each both either other another \
         own same then thus therefore hence however moreover furthermore additionally overall currently now still \
         already yet even well indeed actually really quite approximately roughly nearly almost exactly yes ok okay \
         sure certainly please mr mrs ms dr prof sir etc s t d ll re ve m e g him them itself themselves himself \
         herself if whether when since because or according including include includes included respectively",
    ),
    (Role::Conjunction, "and but while whereas although though"),
    (Role::Pronoun, "it its he his she her they their this which who"),
    (
        Role::Negator,
        "not no non never none neither nor nobody nothing cannot without false unable lack lacks lacked lacking deny \
         denies denied refuse refuses refused nicht kein keine keinen nie pas jamais aucun nunca não niet geen \
         не нет 不 没 未",
    ),
    (
        Role::Foreign,
        "der das und ist sind ein eine einen einem mit von zu im auf für dem wurde wird sich auch bei nach aus hatte \
         beträgt betrug ich sie wir ihnen ihr ihre ihren unser unsere können kann haben bis um oder aber als \
         zum zur beim vom werden je nous vous votre vos notre ce cette mais ou sera peut su sus tu nuestro usted lo \
         puede pero será desde hasta hay suo sua tuo può você seu uw le les des du est et une dans pour sur avec qui que au aux sont été était ne il elle à el \
         la de los las es en una por con para del fue se está y tiene al di che è della sono nel gli ha um uma em \
         foi são é het een zijn voor och är att på av jest się nie w z na ve bir bu và của là",
    ),
];

/// Each group is read as its first word: irregular forms, close synonyms, and other names for a place.
const SAME: &str = "rise rose risen increase grow grew grown growth climb jump surge gain; \
    fall fell fallen decrease drop decline shrink shrank reduce reduction dip; \
    begin began begun start commence; end finish conclude; buy bought purchase acquire acquisition; sell sold; \
    build built construct; establish founder; make made; write wrote written author; pay paid; send sent; \
    win won winner victory; beat beaten defeat; lose lost loss; say said; tell told; take took taken; \
    give gave given; go went gone; come came; get got; see saw seen; know knew known; lead led; hold held; \
    meet met; run ran; fly flew flown; speak spoke spoken; teach taught; spend spent; keep kept; \
    choose chose chosen; bring brought; think thought; become became; break broke broken; drive drove driven; \
    eat ate eaten; bite bit bitten; catch caught; steal stole stolen; shoot shot; lend lent; born birth; \
    die died death dead; cost price; big large huge; bigger larger biggest largest; smaller smallest; \
    higher highest; lower lowest; better best; worse worst; people person; child children kid; man men; \
    woman women; company firm; employee staff worker; customer client; doctor physician; film movie; \
    car automobile; shop store; allow permit; forbid forbidden prohibit ban; approve approval; \
    succeed success successful; fail failure; arrive arrival; depart departure; deliver delivery; \
    need require; help assist; show shown; fix repair; quick fast rapid; maximum max; minimum min; \
    average mean avg; temperature temp; quantity qty; weigh weight; live reside population inhabitant; revenue turnover sales; \
    america american usa; britain british uk; france french; germany german; spain spanish; italy italian; \
    china chinese; japan japanese; netherlands dutch holland; switzerland swiss; greece greek; ireland irish; \
    vacation holiday pto; subscription membership; shelf shelves; annual annually yearly; assign assignee";

const OPPOSITES: &str = "rise fall; begin end; buy sell; win lose; higher lower; high low; more less; more fewer; \
    most least; better worse; good bad; big small; bigger smaller; before after; above below; open close; \
    early late; earlier later; succeed fail; pass fail; accept reject; approve reject; allow forbid; \
    enable disable; positive negative; profit lose; strong weak; quick slow; faster slower; long short; \
    longer shorter; old young; older younger; cheap expensive; north south; east west; arrive depart; \
    import export; add remove; support oppose; agree disagree; like dislike; love hate; hot cold; easy difficult; \
    maximum minimum; public private; online offline; guilty innocent; alive die; born die; up down; \
    improve worsen; confirm cancel; safe dangerous; present absent; male female; inside outside; full empty; \
    required optional; mandatory optional; always sometimes; hire fire; send receive; lend borrow; praise criticize; \
    include exclude; cover exclude; fixed variable";

/// Words that say the same whichever way round their two sides stand.
const SYMMETRIC: &str = "meet marry married wed join equal match border near next beside merge partner play face tie \
    versus vs resemble neighbor neighbour friend sibling brother sister cousin colleague spouse talk speak chat \
    discuss agree collaborate work similar known call name alongside together plus";

struct Tables {
    roles: HashMap<&'static str, Role>,
    same: HashMap<u64, u64>,
    opposites: Vec<(u64, u64)>,
    symmetric: Vec<u64>,
    ranks: HashMap<u64, u16>,
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let stems = |words: &str| words.split_whitespace().map(|word| fnv(stem(word).as_bytes())).collect::<Vec<_>>();
    let groups = SAME.split(';').map(stems);
    let same: HashMap<_, _> = groups.flat_map(|group| group.clone().into_iter().map(move |s| (s, group[0]))).collect();
    let keys = |words: &str| stems(words).into_iter().map(|s| *same.get(&s).unwrap_or(&s)).collect::<Vec<_>>();
    Tables {
        roles: ROLES.iter().flat_map(|(role, words)| words.split_whitespace().map(|word| (word, *role))).collect(),
        opposites: OPPOSITES.split(';').map(keys).flat_map(|pair| [(pair[0], pair[1]), (pair[1], pair[0])]).collect(),
        symmetric: keys(SYMMETRIC),
        ranks: include_str!("../fitted/common_stems.txt").split_whitespace().map(key_of).zip(0..).collect(),
        same,
    }
});

/// The key of a function word or a stem.
pub(crate) const fn key_of(word: &str) -> u64 {
    fnv(word.as_bytes())
}

pub(crate) fn stem(word: &str) -> std::borrow::Cow<'_, str> {
    if word.len() > 40 { word.into() } else { Stemmer::create(Algorithm::English).stem(word) }
}

pub(crate) fn role(word: &str) -> Option<Role> {
    TABLES.roles.get(word).copied()
}

/// The key that a word shares with its other forms, and its rank among common English words.
pub(crate) fn look_up(word: &str) -> (u64, Option<u16>) {
    let stem = key_of(&stem(word));
    (*TABLES.same.get(&stem).unwrap_or(&stem), TABLES.ranks.get(&stem).copied())
}

pub(crate) fn opposites(key: u64) -> impl Iterator<Item = u64> {
    TABLES.opposites.iter().filter(move |pair| pair.0 == key).map(|pair| pair.1)
}

pub(crate) fn is_symmetric(key: u64) -> bool {
    TABLES.symmetric.contains(&key)
}

/// A list of words, looked up by key.
pub(crate) struct Words(LazyLock<Vec<u64>>);

impl Words {
    pub(crate) const fn new(keys: fn() -> Vec<u64>) -> Self {
        Self(LazyLock::new(keys))
    }

    pub(crate) fn keys(words: &str) -> Vec<u64> {
        words.split_whitespace().map(|word| role(word).map_or_else(|| look_up(word).0, |_| key_of(word))).collect()
    }

    pub(crate) fn has(&self, key: u64) -> bool {
        self.0.contains(&key)
    }
}
