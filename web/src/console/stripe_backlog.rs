//! The records that have not reached Stripe yet.

use askama::Template;
use kontingent_billing::stripe::{self, Export, Filter};
use kontingent_store::Page;

use crate::{PageResult, humanize, visitor::Visitor};

#[derive(Template)]
#[template(path = "console/stripe_backlog.html")]
struct List<'a> {
    v: &'a Visitor,
    page: Page<Export>,
}

pub async fn list(v: Visitor) -> PageResult {
    let waiting = Filter { backlog: Some(true), ..Filter::default() };
    let page = stripe::list(v.store(), &v.actor, &waiting, &v.query.paging()?).await?;
    v.page("Not yet in Stripe", List { v: &v, page })
}
