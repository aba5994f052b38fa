//! The list of guards, and their editor.

use std::collections::BTreeMap;

use askama::Template;
use kontingent_catalog::entries::{self, Precondition};
use kontingent_domain::{Guard, Mode, Name};
use kontingent_http::{Allowed, may};
use kontingent_ledger::refusals::{self, RefusalTotal, Selection};

use super::entry_forms;
use crate::{
    PageResult,
    forms::{Button, Form, limits},
    humanize,
    question::Question,
    visitor::{LastParam, Visitor},
};

#[derive(Template)]
#[template(path = "console/guards.html")]
struct List<'a> {
    v: &'a Visitor,
    guards: BTreeMap<Name, Guard>,
    refusals: Vec<RefusalTotal>,
}

impl List<'_> {
    /// Only what the guard has refused as it is now, in its present mode.
    fn refused_checks(&self, name: &str, guard: &Guard) -> i64 {
        let fingerprint = guard.0.fingerprint();
        let own = self
            .refusals
            .iter()
            .filter(|total| total.limit == name && total.fingerprint == fingerprint);
        own.map(|total| total.checks).sum()
    }
}

#[derive(Template)]
#[template(path = "console/guard.html")]
struct Editor<'a> {
    v: &'a Visitor,
    form: &'a Form,
}

pub async fn list(v: Visitor) -> PageResult {
    let selection = Selection { anonymous: true, by_definition: true, ..Selection::default() };
    let refusals = refusals::totals(v.store(), &v.actor, selection, v.last_seven_days()).await?;
    v.page("Guards", List { v: &v, guards: entries::all(v.store(), &v.actor).await?, refusals })
}

async fn editor(v: &Visitor, form: &Form) -> PageResult {
    v.editor_page("Guard", form, Editor { v, form }).await
}

pub async fn new(Allowed(v, _): Allowed<Visitor, may::Administer>) -> PageResult {
    editor(&v, &v.draft_or(Form::parse(b"type=token_bucket&per=ip")).await?).await
}

pub async fn edit(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
) -> PageResult {
    let stored = entry_forms::form_of(&entries::get::<Guard>(v.store(), &v.actor, &name).await?);
    editor(&v, &v.draft_or(stored).await?).await
}

pub async fn submit(Allowed(v, _): Allowed<Visitor, may::Administer>, form: Form) -> PageResult {
    if form.button() != Button::Save {
        return editor(&v, &form).await;
    }
    match save(&v, &form).await {
        Err(failure) => editor(&v, &form.with_error(failure)?).await,
        page => page,
    }
}

async fn save(v: &Visitor, form: &Form) -> PageResult {
    let (name, guard) = (entry_forms::name(form)?, Guard(limits::read_one(form, "")?));
    let refuses = matches!(guard.0.mode, Mode::Enforce | Mode::Challenge);
    if refuses && !form.is_confirmed() {
        let before = entry_forms::propose(v, form, guard.clone()).await?.before;
        if before.as_ref().map(|before| before.0.fingerprint()) != Some(guard.0.fingerprint()) {
            let whom = match guard.is_for_service() {
                true => "all tenants together",
                false => "callers without a valid key, and public operations",
            };
            let question = Question::new(format!("Put the guard {name} in force?"))
                .say(format!(
                    "Within a second it applies to {whom}, and refuses what is over {}.",
                    humanize::limit(&guard.0)
                ))
                .list("Until now it was:", before.map(|before| humanize::limit(&before.0)))
                .say("To see first what it would refuse, go back and choose the mode Shadow.");
            return v.ask(form, question).await;
        }
    }
    entry_forms::save(v, form, guard).await?;
    v.redirect_with_notice(&format!("The guard {name} is saved."), "/guards").await
}

pub async fn delete(
    Allowed(v, _): Allowed<Visitor, may::Administer>,
    LastParam(name): LastParam<Name>,
    form: Form,
) -> PageResult {
    if !form.is_confirmed() {
        let question = Question::new(format!("Delete the guard {name}?"));
        return v.ask(&form, question.say("It stops refusing within a second.")).await;
    }
    entries::delete::<Guard>(v.store(), &v.actor, &name, Precondition::Unconditional).await?;
    v.redirect_with_notice("The guard is deleted.", "/guards").await
}
