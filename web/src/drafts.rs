//! Keeps what a member has typed, and gives it back when they open the page again.
//!
//! A form opts in with `draft_fields()`. Its draft is kept when an editor is redrawn, when a question
//! is asked about it, and when its session has ended. It goes when the form has acted.

use askama::Template;
use kontingent_identity::members::drafts;

use crate::{
    PageResult, Result,
    forms::{DraftNote, Form},
    frame::keep_in_history,
    visitor::Visitor,
};

impl Visitor {
    pub async fn keep_draft(&self, form: &Form) -> Result<()> {
        if let Some(member) = self.actor.member_id().filter(|_| self.has_sent_draft) {
            drafts::save(self.store(), member, &self.page, &form.encode_as_draft()).await?;
        }
        Ok(())
    }

    /// The member's draft for this page, or else `stored`. If somebody has changed what the draft began
    /// from, the page only offers it.
    pub async fn draft_or(&self, mut stored: Form) -> Result<Form> {
        let Some(member) = self.actor.member_id() else { return Ok(stored) };
        let Some(draft) = drafts::load(self.store(), member, &self.page).await? else {
            return Ok(stored);
        };
        let mut form = Form::typed(draft.fields.as_bytes());
        if form.get("tag") != stored.get("tag") && !self.query.is_true("draft") {
            stored.draft = Some(DraftNote::Offered(draft.saved_at));
            return Ok(stored);
        }
        form.set("tag", stored.get("tag"));
        form.draft = Some(DraftNote::Restored(draft.saved_at));
        Ok(form)
    }

    /// The page of an editor whose buttons send the whole form.
    pub async fn editor_page(&self, title: &str, form: &Form, body: impl Template) -> PageResult {
        let page = self.form_page(title, form, body)?;
        self.keep_draft(form).await?;
        Ok(if self.has_sent_draft { keep_in_history(page) } else { page })
    }
}

pub async fn discard(v: Visitor, _: Form) -> PageResult {
    drafts::discard(v.store(), v.actor.member_id().unwrap_or_default(), &v.page).await?;
    v.redirect_with_notice("The draft is discarded.", &v.page).await
}
