//! Entailment scores, kept on disk between runs.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use remand_judge::ENTAILMENT_MODEL;
use remand_local::Entailment;

use crate::Result;

pub(crate) struct Scores {
    model: Entailment,
    known: HashMap<u64, [f32; 3]>,
    file: File,
}

impl Scores {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        let known =
            BufReader::new(&file).lines().map(|line| Ok(serde_json::from_str(&line?)?)).collect::<Result<_>>()?;
        Ok(Self { model: Entailment::load(ENTAILMENT_MODEL, &|_| {})?, known, file })
    }

    pub(crate) fn of(&mut self, pairs: &[(String, String)]) -> Result<Vec<[f32; 3]>> {
        let new: Vec<_> = pairs.iter().filter(|pair| !self.known.contains_key(&key(pair))).cloned().collect();
        for (pair, score) in new.iter().zip(self.model.score(&new)?) {
            self.file.write_all((serde_json::to_string(&(key(pair), score))? + "\n").as_bytes())?;
            self.known.insert(key(pair), score);
        }
        Ok(pairs.iter().map(|pair| self.known[&key(pair)]).collect())
    }
}

fn key(pair: &(String, String)) -> u64 {
    let mut hasher = DefaultHasher::new();
    (ENTAILMENT_MODEL, pair).hash(&mut hasher);
    hasher.finish()
}
