//! The commands that run and end: thin faces on the catalog's and the ledger's functions.

mod apply;
mod doctor;
mod file;
mod gateway;
mod import;
mod keys;
mod members;
mod range;
mod refusals;
mod secrets;
mod tokens;
mod usage;
mod verify;

pub use apply::{Apply, Export};
pub use doctor::doctor;
pub use gateway::Gateway;
pub use import::Import;
pub use keys::Keys;
use kontingent_catalog::{Page, Paging};
pub use members::Members;
pub use refusals::Refusals;
pub use secrets::Secrets;
pub use tokens::Tokens;
pub use usage::Usage;
pub use verify::verify;

async fn all_pages<T>(
    page: impl AsyncFn(&Paging) -> kontingent_catalog::Result<Page<T>>,
) -> anyhow::Result<Vec<T>> {
    let mut all = page(&Paging::most(None)).await?;
    while let Some(cursor) = all.next {
        let more = page(&Paging::most(Some(&cursor))).await?;
        all.items.extend(more.items);
        all.next = more.next;
    }
    Ok(all.items)
}
