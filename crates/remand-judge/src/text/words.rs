//! The words that carry no content, and what they tell of a text's language.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::{Kind, Token, tokenize};

const FUNCTION: &str = "a an the of in on at to for from by with as into onto upon about around over under between \
    among through during within across per via than is are was were be been being am has have had having do does did \
    will would shall should can could may might must i me my we us our you your that these those there here what how \
    why where also too very just so such some any each both either other same then however currently now still already \
    yet even approximately roughly nearly almost yes please s t d ll re ve m him them if whether when since because or \
    and but while although it its he his she her they their this which who according including";
const NEGATORS: &str = "not no non never none neither nor nobody nothing cannot without unable nicht kein keine pas";
const FOREIGN: &str = "der das und ist sind ein eine einen einem mit von zu im auf für dem wurde wird sich auch bei \
    nach aus ich sie wir ihnen ihr ihre unser unsere können kann haben bis oder aber zum zur werden je nous vous votre \
    vos notre ce cette mais ou peut sus nuestro usted puede pero desde hasta suo sua può você seu uw le les des du et \
    une dans pour sur avec qui que aux sont été ne il elle à el la de los las es en una por con para del fue se está y \
    tiene di che è della sono nel gli uma em foi são é het een zijn voor niet och är att på av jest się nie w z na ve \
    bir bu và của là yang dan untuk";

static KINDS: LazyLock<HashMap<&str, Kind>> = LazyLock::new(|| {
    let lists = [(FUNCTION, Kind::Function), (NEGATORS, Kind::Negator), (FOREIGN, Kind::Foreign)];
    lists.into_iter().flat_map(|(words, kind)| words.split(' ').map(move |word| (word, kind))).collect()
});

/// The kind of a function word, which is given in lower case.
pub(super) fn function_word(word: &str) -> Option<Kind> {
    KINDS.get(word).copied()
}

/// Whether `text` has no more signs of another language than of English. One sign can tip it, so it suits a warning.
#[doc(hidden)]
pub fn seems_english(text: &str) -> bool {
    let mut language = Language::default();
    language.count(text, &tokenize(text));
    language.other <= language.english
}

/// A count of the signs of English, and of other languages.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Language {
    english: usize,
    other: usize,
}

impl Language {
    pub(crate) fn count(&mut self, text: &str, tokens: &[Token]) {
        for token in tokens {
            let is_latin = token.text(text).chars().next().is_none_or(|first| first < '\u{370}');
            // "Los Angeles" is no sign of Spanish.
            let is_name = !token.opens && token.text(text).starts_with(char::is_uppercase);
            match token.kind {
                Kind::Function => self.english += 1,
                Kind::Foreign if !is_name => self.other += 1,
                Kind::Word | Kind::Name if !is_latin => self.other += 1,
                _ => {}
            }
        }
    }

    /// A text with too few signs to tell, such as a table, counts as English.
    pub(crate) fn is_english(self) -> bool {
        self.other < 2 || self.other <= self.english
    }
}
