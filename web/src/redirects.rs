//! Ends an action that has worked: with a redirect, and usually a notice on the next page.

use axum::response::{IntoResponse, Redirect};
use kontingent_domain::Duration;
use kontingent_identity::members::drafts;

use crate::{PageResult, cookies::CookieKind, visitor::Visitor};

impl Visitor {
    /// `tab` is one of the tenant's pages, such as `/plan`.
    pub async fn redirect_to_tab(&self, notice: &str, tab: &str) -> PageResult {
        self.redirect_with_notice(notice, &(self.tenant_path() + tab)).await
    }

    pub async fn redirect_with_notice(&self, notice: &str, next: &str) -> PageResult {
        Ok(CookieKind::Notice.set(self.finish(next).await?, notice, Duration(30_000)))
    }

    /// First waits until this process's enforcer has the change, so that the next page shows it.
    pub async fn finish(&self, next: &str) -> PageResult {
        self.site.enforcer.catch_up().await;
        if let Some(member) = self.actor.member_id().filter(|_| self.has_sent_draft) {
            // The action has worked, so a draft that is left behind must not make it look failed.
            let _ = drafts::discard(self.store(), member, &self.page).await;
        }
        Ok(Redirect::to(next).into_response())
    }
}
