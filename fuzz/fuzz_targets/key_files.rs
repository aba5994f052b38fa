//! The files that keys and AWS's usage plans are imported from (see docs/guides/move-in.md).
//!
//! The input is tried as either file, and its first line as a key's secret.

#![no_main]

use std::collections::HashSet;

use kontingent_catalog::{
    imports::{KeyFile, aws},
    parse, to_yaml,
};
use kontingent_domain::CatalogFile;
use kontingent_store::SecretHash;
use libfuzzer_sys::fuzz_target;

/// Each key's hash, and whether it is enabled.
type Keys = Vec<([u8; 32], bool)>;

fuzz_target!(|data: &[u8]| {
    let keys = read(data);
    if let Some(keys) = &keys {
        check_written_again(keys);
    }
    if let Ok(text) = str::from_utf8(data) {
        check_encodings(text, &keys);
        check_secret(text.lines().next().unwrap_or_default());
    }
    if data.starts_with(b"{") {
        check_usage_plans(data);
    }
});

fn read(file: &[u8]) -> Option<Keys> {
    KeyFile::read(file).ok().map(|file| file.keys())
}

/// No key is there twice, and a file of the keys' hashes has the same keys, with any separator.
fn check_written_again(keys: &Keys) {
    assert_eq!(keys.iter().map(|(hash, _)| hash).collect::<HashSet<_>>().len(), keys.len());
    let mut file = String::from("Our keys\nEnabled,SHA256\n");
    for (hash, enabled) in keys {
        let digits: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
        file.push_str(&format!("{enabled},{digits}\n"));
    }
    for separator in [",", ";", "\t"] {
        assert_eq!(read(file.replace(',', separator).as_bytes()).as_ref(), Some(keys));
    }
}

/// It makes no difference how a spreadsheet has saved the file.
fn check_encodings(text: &str, keys: &Option<Keys>) {
    if text.starts_with('\u{feff}') {
        return;
    }
    let marked = format!("\u{feff}{text}");
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(&read(marked.as_bytes()), keys, "with a byte-order mark");
    assert_eq!(&read(&utf16), keys, "in UTF-16");
    if !text.contains('\r') && !text.trim_start().starts_with('{') {
        assert_eq!(&read(text.replace('\n', "\r\n").as_bytes()), keys, "with CRLF");
    }
}

/// A secret of 20 to 256 ASCII characters without spaces is imported unchanged.
fn check_secret(secret: &str) {
    let is_valid =
        (20..=256).contains(&secret.len()) && secret.bytes().all(|b| b.is_ascii_graphic());
    // Quotes around a field are dropped, as AWS does. `1.2E+25` is a number that was rounded.
    let is_special = secret.starts_with(['\'', '"']) || secret.to_ascii_uppercase().contains("E+");
    if is_valid && !is_special {
        let file = format!("key\n\"{}\"\n", secret.replace('"', "\"\""));
        assert_eq!(read(file.as_bytes()), Some(vec![(SecretHash::of(secret.as_bytes()).0, true)]));
    }
}

/// `apply` can read the catalog that the plans are converted to.
fn check_usage_plans(file: &[u8]) {
    let Ok(plans) = parse::<aws::UsagePlans>(file) else { return };
    let Ok(converted) = aws::convert(plans) else { return };
    let printed = to_yaml(&converted.catalog);
    let catalog = parse::<CatalogFile>(printed.as_bytes()).expect(&printed);
    assert_eq!(to_yaml(&catalog), printed);
}
