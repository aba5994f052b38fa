//! Makes a grant of quota together with the purchase that bills its price.

use kontingent_catalog::{
    TenantScope,
    tenants::grants::{self, Grant, NewGrant},
};
use kontingent_domain::{Invalid, Money};
use kontingent_identity::Permission;
use kontingent_store::{Created, Error, Result, Store};

use crate::adjustments;

pub async fn create(store: &Store, tenant: &TenantScope, new: NewGrant) -> Result<Created<Grant>> {
    let mut edit = tenant.edit(store, Permission::Bill).await?;
    let price = new.price.filter(|price| *price != Money::ZERO);
    let created = grants::create_in(&mut edit, tenant, new).await?;
    if let Some(price) = price.filter(|_| created.is_new) {
        let currency =
            adjustments::currency_of(&mut edit.tx, tenant, edit.now).await.map_err(|error| {
                match error {
                    Error::Conflict(reason) => Invalid::at("price", reason).into(),
                    other => other,
                }
            })?;
        adjustments::check_price(Some(price), currency)?;
        let Grant { count, limit, .. } = &created.value;
        let description = format!("{count} more of the quota {limit}");
        adjustments::add_purchase(&mut edit, tenant.id, price, currency, &description).await?;
    }
    edit.commit().await?;
    Ok(created)
}
