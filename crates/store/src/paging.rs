//! Cursor pagination. A list's query starts `after()` the cursor and fetches `rows_to_fetch()`, and
//! `page()` makes a `Page` of the rows.

use std::str::FromStr;

use kontingent_domain::{Invalid, Text};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

const DEFAULT_LIMIT: u16 = 100;
const MAX_LIMIT: u16 = 1000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    #[param(value_type = Option<String>, nullable = false)]
    pub cursor: Option<Text>,
    #[param(minimum = 1, maximum = 1000, default = 100, nullable = false)]
    pub limit: Option<u16>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page; null on the last.
    pub next: Option<String>,
}

impl Paging {
    /// The first page, of the largest size.
    pub fn largest() -> Self {
        Self { cursor: None, limit: Some(MAX_LIMIT) }
    }

    /// The request for the page after `page`, if there is one.
    pub fn following<T>(&self, page: &Page<T>) -> Option<Self> {
        Some(Self { cursor: Some(page.next.as_ref()?.parse().ok()?), limit: self.limit })
    }

    /// The parsed cursor. `None` on the first page.
    pub fn after<T: FromStr>(&self) -> Result<Option<T>, Invalid> {
        self.after_by(|cursor| cursor.parse().ok())
    }

    /// Like `after`, for a list whose cursors have a format of their own.
    pub fn after_by<'a, T>(
        &'a self,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<Option<T>, Invalid> {
        let wrong = || Invalid::at("cursor", "must be the `next` of a page of this list");
        self.cursor.as_deref().map(|cursor| read(cursor).ok_or_else(wrong)).transpose()
    }

    /// One more than a page holds. The extra row shows whether another page follows.
    pub fn rows_to_fetch(&self) -> Result<i64, Invalid> {
        match self.limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=MAX_LIMIT => Ok(i64::from(limit) + 1),
            _ => Err(Invalid::at("limit", format!("must be from 1 to {MAX_LIMIT}"))),
        }
    }

    pub fn page<T, C: ToString>(&self, mut items: Vec<T>, cursor: impl Fn(&T) -> C) -> Page<T> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT).into();
        let has_more = items.len() > limit;
        items.truncate(limit);
        let next = items.last().filter(|_| has_more).map(|last| cursor(last).to_string());
        Page { items, next }
    }

    /// `all` is the whole list, sorted by cursor.
    pub fn page_in_memory<T, C>(
        &self,
        all: impl IntoIterator<Item = T>,
        cursor: impl Fn(&T) -> C,
    ) -> Result<Page<T>, Invalid>
    where
        C: FromStr + Ord + ToString,
    {
        let after = self.after()?;
        let rest = all.into_iter().filter(|item| Some(cursor(item)) > after);
        Ok(self.page(rest.take(self.rows_to_fetch()? as usize).collect(), cursor))
    }
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { items: Vec::new(), next: None }
    }
}

impl<T> Page<T> {
    /// One page of a list that is in any order, such as by size. The cursor is a position in it.
    pub fn of_ranking(all: impl IntoIterator<Item = T>, paging: &Paging) -> Result<Self, Invalid> {
        let page = paging.page_in_memory(all.into_iter().enumerate(), |(position, _)| *position)?;
        Ok(page.map(|(_, item)| item))
    }

    /// The items of every page of a list.
    pub async fn all<F: Future<Output = crate::Result<Self>>>(
        page: impl Fn(Paging) -> F,
    ) -> crate::Result<Vec<T>> {
        let (mut all, mut next) = (Vec::new(), Some(Paging::largest()));
        while let Some(paging) = next {
            let page = page(paging.clone()).await?;
            next = paging.following(&page);
            all.extend(page.items);
        }
        Ok(all)
    }

    pub fn map<U>(self, each: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(each).collect(), next: self.next }
    }
}
