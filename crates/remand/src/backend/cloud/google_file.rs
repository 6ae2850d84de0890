//! Finds the file of Google's application default credentials.

use std::io::ErrorKind;
use std::path::PathBuf;

use serde_json::Value;

use crate::Provider;
use crate::support::env::{read_small, variable_value};

/// Google's own, and LiteLLM's. Each holds a path, or the JSON itself.
pub(super) const VARIABLES: [&str; 2] = ["GOOGLE_APPLICATION_CREDENTIALS", "VERTEXAI_CREDENTIALS"];

/// Where the credentials are. Errors name the setting and not its value, which may be the key itself.
pub(super) struct GoogleFile {
    /// `None` for the file that `gcloud` writes, which need not be there.
    setting: Option<&'static str>,
    place: PathBuf,
}

impl GoogleFile {
    pub(super) fn find(table: &Provider) -> Self {
        let in_table = table.credentials_file.clone().map(|path| ("`credentials_file`", path));
        let named =
            in_table.or_else(|| VARIABLES.into_iter().find_map(|name| Some((name, variable_value(name)?.into()))));
        if let Some((setting, place)) = named {
            return Self { setting: Some(setting), place };
        }
        let (root, below) = if cfg!(windows) { ("APPDATA", "gcloud") } else { ("HOME", ".config/gcloud") };
        let usual = || Some(PathBuf::from(variable_value(root)?).join(below));
        let folder = variable_value("CLOUDSDK_CONFIG").map(PathBuf::from).or_else(usual);
        let place = folder.map(|folder| folder.join("application_default_credentials.json"));
        Self { setting: None, place: place.unwrap_or_default() }
    }

    /// It is read anew each time, since keys are rotated in place.
    pub(super) fn read(&self) -> Result<Option<Value>, String> {
        let source = self.setting.map_or("gcloud's credentials file".into(), |name| format!("the file in {name}"));
        let inline = self.place.to_str().filter(|text| text.trim_start().starts_with('{'));
        let bytes = match inline.map_or_else(|| read_small(&self.place), |json| Ok(json.into())) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound && self.setting.is_none() => return Ok(None),
            Err(error) => return Err(format!("{source} cannot be read: {error}; check its path")),
        };
        let json = serde_json::from_slice::<Value>(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes)).ok();
        json.filter(|json| json["type"].is_string()).map(Some).ok_or_else(|| {
            format!(
                "{source} holds no credentials; give the JSON key of a service account, or a file that gcloud wrote"
            )
        })
    }
}

/// The project that the credentials name.
pub(super) fn project(table: &Provider) -> Result<Option<String>, String> {
    let json = GoogleFile::find(table).read()?.unwrap_or_default();
    Ok(json["project_id"].as_str().or(json["quota_project_id"].as_str()).map(str::to_owned))
}
