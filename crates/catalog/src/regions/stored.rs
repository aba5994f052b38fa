//! The regions as they are stored, and which of them a tenant's `region` means.

use kontingent_domain::{Invalid, Name};
use serde::Deserialize;
use sqlx::{PgExecutor, types::Json};

/// All are empty in an installation without regions.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Regions {
    pub names: Vec<Name>,
    /// It has the tenants without a `region`.
    pub first: Option<Name>,
    /// New tenants get it. It is the first, until that is left.
    pub default: Option<Name>,
}

impl Regions {
    pub async fn load(from: impl PgExecutor<'_>) -> sqlx::Result<Self> {
        let all = sqlx::query_scalar!(
            r#"select jsonb_build_object(
                   'names', coalesce(jsonb_agg(name order by name), '[]'),
                   'first', min(name) filter (where is_first), 'default', min(name) filter (where is_default)
               ) as "all!: Json<Regions>" from regions"#
        );
        Ok(all.fetch_one(from).await?.0)
    }

    /// With these too. If there are none yet, the first of them becomes the installation's first.
    pub fn with(&self, names: &[Name]) -> Self {
        let mut all = [&self.names, names].concat();
        all.sort();
        all.dedup();
        let or_new = |own: &Option<Name>| own.as_ref().or(names.first()).cloned();
        Self { names: all, first: or_new(&self.first), default: or_new(&self.default) }
    }

    /// Gives the first region as `None`, whether or not it is named.
    pub fn unless_first(&self, region: Option<&Name>) -> Option<Name> {
        region.filter(|name| Some(*name) != self.first.as_ref()).cloned()
    }

    /// The home of a tenant with this `region`.
    pub fn home<'a>(&'a self, region: Option<&'a Name>) -> Option<&'a Name> {
        region.or(self.first.as_ref())
    }

    /// The `region` to store for a tenant that is given this one.
    pub(crate) fn resolve(&self, given: Option<Name>) -> Result<Option<Name>, Invalid> {
        match given {
            None => Ok(self.unless_first(self.default.as_ref())),
            Some(name) if self.names.contains(&name) => Ok(Some(name)),
            Some(_) if self.names.is_empty() => Err(Invalid::new(
                "this installation has no regions; run `kontingent migrate` or `serve` with --region first",
            )),
            Some(name) => Err(Invalid::unknown("region", &name, &self.names)),
        }
    }
}
