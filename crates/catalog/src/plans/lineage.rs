//! Which version of a plan was made from which.
//!
//! An edit starts from the version just before it. A copy with other limits can be of any version.

use std::{collections::BTreeMap, iter::successors};

use kontingent_domain::Name;
use kontingent_store::Edit;

use super::Version;

/// For the number of each copy, that of its original.
pub struct Lineage(BTreeMap<i32, i32>);

impl Lineage {
    pub fn of(versions: &[Version]) -> Self {
        Self(versions.iter().filter_map(|own| Some((own.version, own.copy_of?))).collect())
    }

    pub(super) async fn load(edit: &mut Edit, plan: &Name) -> sqlx::Result<Self> {
        let copies = sqlx::query!(
            r#"select version, copy_of as "copy_of!" from plan_versions where plan = $1 and copy_of is not null"#,
            &**plan,
        );
        let copies = copies.fetch_all(&mut *edit.tx).await?;
        Ok(Self(copies.into_iter().map(|row| (row.version, row.copy_of)).collect()))
    }

    /// The numbers of the versions that led to this one, the newest first.
    pub fn ancestors(&self, version: i32) -> impl Iterator<Item = i32> {
        let parent = |own: &i32| (*own > 1).then(|| self.0.get(own).copied().unwrap_or(own - 1));
        successors(parent(&version), parent)
    }
}
