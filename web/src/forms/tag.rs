//! Keeps an edit from overwriting somebody else's. A form's hidden field `tag` works like an ETag:
//! it identifies the state that the form was filled from.

use kontingent_catalog::entries::Precondition;
use kontingent_domain::Invalid;

use super::{FieldType, Form};

impl Form {
    /// The state in which a catalog entry must be for the form to save it. No tag means a new
    /// entry.
    pub fn expected_state(&self) -> Precondition {
        match self.get("tag") {
            "" => Precondition::AbsentOrSame,
            tag => Precondition::IfMatch(vec![tag.into()]),
        }
    }

    /// For a question that shows the prices of a plan's version, so that the answer gets that version
    /// even if the plan is edited meanwhile.
    pub fn about_version(&self, version: i32) -> Self {
        let mut form = self.clone();
        form.set("shown_version", version);
        form
    }

    pub fn shown_version(&self) -> Result<Option<i32>, Invalid> {
        self.optional("shown_version", FieldType::Count)
    }

    /// For state that has no tag of its own. `check_unchanged` compares it later.
    pub fn set_tag(&mut self, state: &impl serde::Serialize) {
        self.set("tag", hash(state));
    }

    pub fn check_unchanged(&self, state: &impl serde::Serialize) -> kontingent_store::Result<()> {
        (self.get("tag") == hash(state)).then_some(()).ok_or(kontingent_store::Error::Stale)
    }
}

fn hash(state: &impl serde::Serialize) -> String {
    kontingent_domain::digest([serde_json::json!(state).to_string().as_bytes()]).to_string()
}
