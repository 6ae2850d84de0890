//! The base URLs of Bedrock and Vertex, which name a region and a project.

use super::{CloudSettings, credentials, first_value, google_file};
use crate::Provider;

/// The last of each is LiteLLM's.
const AWS_REGION_VARIABLES: [&str; 3] = ["AWS_REGION", "AWS_DEFAULT_REGION", "AWS_REGION_NAME"];
const LOCATION_VARIABLES: [&str; 3] = ["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION", "VERTEXAI_LOCATION"];
const PROJECT_VARIABLES: [&str; 3] = ["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "VERTEXAI_PROJECT"];

/// The host alone, since each model's profile adds the path of its API.
pub(super) fn bedrock(settings: &CloudSettings<'_>, given: Option<&str>) -> Result<String, String> {
    if let Some(url) = given {
        return Ok(without_suffix(url, &["/openai/v1", "/openai", "/anthropic/v1", "/anthropic"]).into());
    }
    let region = aws_region(settings, "")?;
    let domain = match region.split('-').next() {
        Some("cn") => "amazonaws.com.cn",
        Some("eusc") => "amazonaws.eu",
        _ => "amazonaws.com",
    };
    Ok(format!("https://bedrock-runtime.{region}.{domain}"))
}

/// The region to call and to sign for. One that `base_url` names beats the environment's.
pub(super) fn aws_region(settings: &CloudSettings<'_>, base_url: &str) -> Result<String, String> {
    let region = (settings.table.region.clone())
        .or_else(|| aws_host(base_url).map(|(_, region)| region.to_owned()))
        .or_else(|| first_value(&AWS_REGION_VARIABLES))
        .or_else(|| credentials::region_of_profile(settings))
        .ok_or("it has no region; set AWS_REGION, or `region` in its table")?;
    checked(region, "region", "us-east-1", b"-")
}

/// The service and the region that one of Bedrock's hosts names, a VPC endpoint's too.
pub(super) fn aws_host(base_url: &str) -> Option<(&str, &str)> {
    let host = base_url.split('/').nth(2).filter(|host| host.contains(".amazonaws.") || host.contains(".api.aws"))?;
    let mut labels = host.split('.').skip_while(|label| !label.starts_with("bedrock-"));
    labels.next().zip(labels.next())
}

/// It ends in the project and the location.
pub(super) fn vertex(table: &Provider, given: Option<&str>) -> Result<String, String> {
    if let Some(url) = given.filter(|url| url.contains("/projects/")) {
        return Ok(without_suffix(url, &["/endpoints/openapi"]).into());
    }
    let project = match table.project.clone().or_else(|| first_value(&PROJECT_VARIABLES)) {
        Some(project) => project,
        None => google_file::project(table)?
            .ok_or("it has no project; set GOOGLE_CLOUD_PROJECT, or `project` in its table")?,
    };
    // An old project's id may begin with its domain and a colon.
    let project = checked(project, "project", "my-project-123", b"-.:")?;
    let location = table.region.clone().or_else(|| first_value(&LOCATION_VARIABLES)).unwrap_or("global".into());
    let location = checked(location, "region", "us-east5", b"-")?;
    let root = match (given.map(|url| url.trim_end_matches('/')), location.as_str()) {
        (Some(url), _) if url.ends_with("/v1") || url.ends_with("/v1beta1") => url.to_owned(),
        (Some(url), _) => format!("{url}/v1"),
        (None, "global") => "https://aiplatform.googleapis.com/v1".into(),
        (None, "us" | "eu") => format!("https://aiplatform.{location}.rep.googleapis.com/v1"),
        (None, _) => format!("https://{location}-aiplatform.googleapis.com/v1"),
    };
    Ok(format!("{root}/projects/{project}/locations/{location}"))
}

fn without_suffix<'a>(url: &'a str, suffixes: &[&str]) -> &'a str {
    let url = url.trim_end_matches('/');
    let is_in_path = |rest: &&str| !rest.ends_with('/');
    suffixes.iter().find_map(|suffix| url.strip_suffix(suffix).filter(is_in_path)).unwrap_or(url)
}

/// These become part of a host's name or a path, which they must not be able to leave.
fn checked(value: String, field: &str, example: &str, marks: &[u8]) -> Result<String, String> {
    let is_plain =
        value.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || marks.contains(&byte));
    if is_plain && value.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(value);
    }
    Err(format!("its {field} is `{}`; give an id such as `{example}`", value.escape_debug()))
}

#[cfg(test)]
mod tests {
    use remand_core::provider::Profile;

    use super::*;
    use crate::Shared;

    #[test]
    fn each_region_has_its_host() {
        for (dialect, region, given, expected) in [
            ("bedrock", "eu-west-1", None, "https://bedrock-runtime.eu-west-1.amazonaws.com"),
            ("bedrock", "cn-north-1", None, "https://bedrock-runtime.cn-north-1.amazonaws.com.cn"),
            ("bedrock", "eu-west-1", Some("https://h/openai/v1/"), "https://h"),
            ("bedrock", "eu-west-1", Some("https://anthropic"), "https://anthropic"),
            ("vertex", "global", None, "https://aiplatform.googleapis.com/v1/projects/p/locations/global"),
            ("vertex", "eu", None, "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu"),
            ("vertex", "us-east5", None, "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5"),
            ("vertex", "eu", Some("https://h/v1/"), "https://h/v1/projects/p/locations/eu"),
            (
                "vertex",
                "eu",
                Some("https://h/v1/projects/q/locations/us/endpoints/openapi"),
                "https://h/v1/projects/q/locations/us",
            ),
        ] {
            let project = (dialect == "vertex").then(|| "p".into());
            let (table, shared) = (Provider { project, ..Provider::default().region(region) }, Shared::default());
            let settings = CloudSettings::new(Profile::find(dialect).unwrap(), &table, &shared).unwrap();
            assert_eq!(settings.base_url(given.map(Into::into)).unwrap().unwrap(), expected);
        }
    }

    #[test]
    fn a_host_names_the_service_and_the_region_to_sign_for() {
        for (url, expected) in [
            ("https://bedrock-mantle.us-east-2.api.aws", Some(("bedrock-mantle", "us-east-2"))),
            ("https://vpce-1.bedrock-runtime.eu-west-1.vpce.amazonaws.com", Some(("bedrock-runtime", "eu-west-1"))),
            ("https://bedrock-proxy.example.com", None),
        ] {
            assert_eq!(aws_host(url), expected);
        }
    }
}
