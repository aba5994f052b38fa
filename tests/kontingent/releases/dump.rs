//! Both stores as files, and back.

use std::{collections::BTreeMap, fs, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use redis::Commands;

use super::{file, read};
use crate::world::*;

fn redis(stores: &Stores) -> redis::Connection {
    redis::Client::open(stores.redis.url()).unwrap().get_connection().unwrap()
}

pub fn save(stores: &Stores, release: &str) {
    let flags = ["--no-owner", "--rows-per-insert=1000", &stores.database_url];
    let dump = String::from_utf8(Command::new("pg_dump").args(flags).output().unwrap().stdout);
    let is_sql =
        |line: &&str| !(line.is_empty() || line.starts_with("--") || line.starts_with('\\'));
    let sql = dump.unwrap().lines().filter(is_sql).collect::<Vec<_>>().join("\n");
    fs::write(file(release, "postgres.sql"), sql + "\n").unwrap();

    let mut redis = redis(stores);
    let value = |key: String| {
        let value: Vec<u8> = redis::cmd("DUMP").arg(&key).query(&mut redis).unwrap();
        (key, STANDARD.encode(value))
    };
    let keys: BTreeMap<_, _> = stores.redis_keys("*").into_iter().map(value).collect();
    fs::write(file(release, "redis.json"), serde_json::to_string_pretty(&keys).unwrap()).unwrap();
}

/// What goes by real time is moved to the present, so that the files do not age.
pub async fn restore(stores: &Stores, release: &str) {
    let sql = fs::read_to_string(file(release, "postgres.sql")).unwrap();
    let mut connection = stores.connection().await;
    sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
    stores
        .sql("update keyed_checks set posted_at = now(); update segments set ends_at = now()")
        .await;

    let mut redis = redis(stores);
    for (key, value) in read::<BTreeMap<String, String>>(release, "redis.json") {
        let value = STANDARD.decode(value).unwrap();
        redis::cmd("RESTORE").arg((key, 0, value)).exec(&mut redis).unwrap();
    }
    date_segments(stores, 0);
}

/// Makes the unposted segments this many days old, and due for recovery.
pub fn date_segments(stores: &Stores, days: i64) {
    let mut redis = redis(stores);
    let end = kontingent_store::Clock::new(None).real().0 - 10_000 - days * 86_400_000;
    for key in stores.redis_keys("*:segment:*") {
        let (home, old) = key.split_once("segment:").unwrap();
        let new = format!("{}-{end}", old.rsplit_once('-').unwrap().0);
        let () = redis.rename(&key, format!("{home}segment:{new}")).unwrap();
        let () = redis.zrem(format!("{home}segments"), old).unwrap();
        let () = redis.zadd(format!("{home}segments"), new, end).unwrap();
    }
}
