//! Pages that show a secret which has just been made. Each has an address of its own for a short
//! while, so that a reload or Back finds it again. Only the session that made it can read it.

use askama::Template;
use kontingent_domain::Duration;
use kontingent_http::Problem;
use kontingent_store::{Keyring, SecretHash, form_results, new_id};

use crate::{
    PageResult,
    failure::notice,
    forms::Form,
    humanize,
    visitor::{LastParam, Visitor},
};

const LIFE: Duration = Duration::QUARTER_HOUR;

#[derive(Template)]
#[template(path = "secret.html")]
struct Secret<'a> {
    title: &'a str,
    secret: String,
    advice: &'a str,
    back: &'a str,
}

impl Visitor {
    /// Ends an action that has made a secret or a link.
    pub async fn show_secret(
        &self,
        title: &str,
        secret: Option<String>,
        advice: &str,
        back: &str,
    ) -> PageResult {
        let secret = secret.unwrap_or_default();
        self.show_for_a_while(title, Secret { title, secret, advice, back }).await
    }

    pub async fn show_for_a_while(&self, title: &str, body: impl Template) -> PageResult {
        let (name, body) = (new_id("page"), body.render().map_err(Problem::internal)?);
        let (id, keyring) = self.place_of(&name);
        let sealed = keyring.seal("page", format!("{title}\n{body}").as_bytes());
        form_results::save(self.store(), id, &sealed, LIFE).await?;
        self.finish(&format!("{}/shown/{name}", self.tenant_path())).await
    }

    /// The page's id in Postgres, and its key. Both take the session's secret, which is not stored.
    fn place_of(&self, name: &str) -> (SecretHash, Keyring) {
        let secret = format!("page {name} of {}", self.session);
        (SecretHash::of(secret.as_bytes()), self.site.keyring.derive(&secret))
    }
}

pub async fn show(v: Visitor, LastParam(name): LastParam) -> PageResult {
    let (id, keyring) = v.place_of(&name);
    let sealed = form_results::load(v.store(), id).await?;
    let page =
        sealed.and_then(|sealed| String::from_utf8(keyring.open("page", &sealed).ok()?).ok());
    match page.as_ref().and_then(|page| page.split_once('\n')) {
        Some((title, body)) => v.framed(title, &Form::default(), body.into()),
        None => {
            let life = humanize::duration(&LIFE);
            let text = format!(
                "A new secret is shown for {life}, and only to whoever made it. If it is lost, make another."
            );
            Ok(notice(404, "This is no longer shown", &text))
        }
    }
}
