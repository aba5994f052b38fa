//! A tenant's usage report as a JSON or CSV download.

use futures_util::TryStreamExt;
use kontingent_catalog::{TenantScope, keys};
use kontingent_domain::Interval;
use kontingent_store::Store;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    download::{Chunks, DownloadWriter, Format},
    report::{self, GroupBy, Sums},
};

/// What the JSON of usage holds.
#[derive(ToSchema)]
#[schema(as = Usage)]
pub struct Report {
    pub lines: Vec<report::ReportLine>,
    pub total: Sums,
}

pub fn usage(
    store: Store,
    tenant: TenantScope,
    during: Interval,
    groups: Vec<GroupBy>,
    format: Format,
) -> Chunks {
    DownloadWriter::start(move |mut writer| async move {
        let mut lines = report::usage(&store.postgres.downloads, &tenant, during, &groups).await?;
        let (columns, mut total, mut separator) =
            (GroupBy::columns(&groups), Sums::default(), "\n");
        match format {
            Format::Json => writer.raw(r#"{"lines":["#),
            Format::Csv => writer.csv_header(&columns),
        }
        while let Some(line) = lines.try_next().await? {
            total += line.sums;
            match format {
                Format::Json => writer.json(std::mem::replace(&mut separator, ",\n"), &line),
                Format::Csv => writer.csv_row(&columns, &line),
            }
            writer.flush_if_full().await?;
        }
        if format == Format::Json {
            writer.json("],\n\"total\":", &total);
            writer.raw("}\n");
        }
        Ok(writer)
    })
}

/// A CSV for people: by day, operation and key, with each key's name beside its id, and its project.
pub fn usage_with_key_names(store: Store, tenant: TenantScope, during: Interval) -> Chunks {
    const GROUPS: [GroupBy; 4] = [GroupBy::Day, GroupBy::Operation, GroupBy::Key, GroupBy::Project];
    #[derive(Serialize)]
    struct Row<'a> {
        #[serde(flatten)]
        line: &'a report::ReportLine,
        key_name: Option<&'a str>,
    }
    DownloadWriter::start(move |mut writer| async move {
        let labels = keys::labels(&store, &tenant, None).await?;
        let mut lines = report::usage(&store.postgres.downloads, &tenant, during, &GROUPS).await?;
        let columns = [GroupBy::columns(&GROUPS[..3]), vec!["key_name", "project"]].concat();
        writer.csv_header(&columns);
        while let Some(line) = lines.try_next().await? {
            let key_name = line.key_id().and_then(|id| labels.get(&id)?.name.as_deref());
            writer.csv_row(&columns, &Row { line: &line, key_name });
            writer.flush_if_full().await?;
        }
        Ok(writer)
    })
}
