//! Parsers for command-line arguments.

use kontingent_domain::Duration;

pub fn duration_between(
    least: &'static str,
    most: &'static str,
) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let duration = text.parse()?;
        (least.parse::<Duration>()?..=most.parse()?)
            .contains(&duration)
            .then_some(duration)
            .ok_or(format!("must be from {least} to {most}"))
    }
}
