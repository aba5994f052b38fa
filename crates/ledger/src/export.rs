//! A tenant's usage as a file.

use futures_util::TryStreamExt;
use kontingent_catalog::TenantScope;
use kontingent_domain::Interval;
use kontingent_store::Store;
use utoipa::ToSchema;

use crate::{
    download::{Chunks, Format, Out},
    report::{self, Group, Sums},
};

/// What the JSON of usage holds.
#[derive(ToSchema)]
#[schema(as = Usage)]
pub struct Report {
    pub lines: Vec<report::Line>,
    pub total: Sums,
}

pub fn usage(
    store: Store,
    tenant: TenantScope,
    during: Interval,
    groups: Vec<Group>,
    format: Format,
) -> Chunks {
    Out::start(move |mut out| async move {
        let mut lines = report::usage(&store.postgres.downloads, &tenant, during, &groups).await?;
        let (columns, mut total, mut separator) = (Group::columns(&groups), Sums::default(), "\n");
        match format {
            Format::Json => out.raw(r#"{"lines":["#),
            Format::Csv => out.header(&columns),
        }
        while let Some(line) = lines.try_next().await? {
            total += line.sums;
            match format {
                Format::Json => out.json(std::mem::replace(&mut separator, ",\n"), &line),
                Format::Csv => out.row(&columns, &line),
            }
            out.pass_on().await?;
        }
        if format == Format::Json {
            out.json("],\n\"total\":", &total);
            out.raw("}\n");
        }
        Ok(out)
    })
}
